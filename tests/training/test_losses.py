"""Each loss term against a value worked out by hand."""

import math

import pytest
import torch
from torch import nn

from sedkit.config import ScheduleConfig
from sedkit.models.encoders import Encoder
from sedkit.models.heads import Prediction
from sedkit.training import augment
from sedkit.training.batch import Batch, Progress
from sedkit.training.methods import self_training
from sedkit.training.methods.mean_teacher import MeanTeacher
from sedkit.training.methods.rct import Rct, mix_consistency, warp_consistency
from sedkit.training.methods.supervised import mix_labelled
from sedkit.training.methods.teacher import Teacher
from sedkit.training.optim import learning_rate_factor, orthogonalise

HALF_RAMP = Progress(step=1, done=0.125, ramp_length=0.25)
R = math.exp(-5 / 4)


class Echo(nn.Module):
    """One class and one frame a sample. Frames are gain x input, and the clip is their mean."""

    def __init__(self):
        super().__init__()
        self.gain, self.encoder = nn.Parameter(torch.ones(())), Encoder()
        self.encoder.hop = 1

    def from_features(self, features, known=None):
        frame = self.gain * features[..., None]
        return Prediction(frame, frame.mean(1))


def batch_of(inputs, kinds, frames=None, tags=None):
    inputs = torch.tensor(inputs)
    return Batch(
        inputs,
        (torch.tensor(frames) if frames else torch.zeros_like(inputs))[..., None],
        (torch.tensor(tags) if tags else torch.zeros(len(inputs)))[:, None],
        *(torch.tensor([[kind == wanted] for kind in kinds]) for wanted in "sw"),
    )


def values(losses):
    return {name: term.item() for name, term in losses.items()}


def test_ramp_and_learning_rate():
    ramps = [Progress(1, done, 0.25).ramp for done in (0, 0.125, 0.25, 0.9)]
    assert ramps == pytest.approx([math.exp(-5), R, 1, 1])
    assert learning_rate_factor(HALF_RAMP, ScheduleConfig()) == pytest.approx(R)
    assert learning_rate_factor(Progress(1, 1, 0.25), ScheduleConfig()) == 1
    assert learning_rate_factor(Progress(1, 0.75, 0.25), ScheduleConfig(decay=0.5)) == 0.5


def test_mean_teacher_terms():
    model = Echo()
    method = MeanTeacher(model, mixup=0)
    method.teacher.network.gain.fill_(0.5)
    inputs = [[0.2, 0.2], [0.8, 0.4], [0.6, 0.2]]
    batch = batch_of(inputs, "usw", [[0.0, 0], [1, 0], [0, 0]], [0.0, 1, 1])
    assert values(method.losses(model, batch, HALF_RAMP)) == pytest.approx(
        {
            "strong": -(math.log(0.8) + math.log(0.6)) / 2,
            "weak": -math.log(0.4),
            "teacher_strong": 2 * R * (0.01 + 0.01 + 0.16 + 0.04 + 0.09 + 0.01) / 6,
            "teacher_weak": 2 * R * (0.01 + 0.09 + 0.04) / 3,
        }
    )


def test_teacher_averages_parameters_only_and_keeps_training():
    student = nn.BatchNorm1d(1)
    teacher = Teacher(student, decay=0.999)
    student.weight.data.fill_(7), student.running_mean.fill_(5)
    seen = []
    for _ in range(2):
        teacher.follow(student)
        seen.append(teacher.network.weight.item())
    teacher.steps = 5000
    teacher.follow(student)
    assert [*seen, teacher.network.weight.item()] == pytest.approx([4, 5, 5.002])
    assert teacher.network.running_mean == 0
    assert teacher.train().network.training


def test_mixup_stays_within_a_group_on_half_the_steps():
    torch.manual_seed(0)
    rows = torch.eye(9).tolist()
    batch = batch_of(rows, "swuswuswu", rows)
    mixed = [mix_labelled(batch, 0.5) for _ in range(400)]
    assert 170 < sum(one is not batch for one in mixed) < 230
    inputs = torch.stack([one.inputs for one in mixed])
    kind = torch.arange(9) % 3
    reached = (kind[:, None] == kind) & (kind[:, None] < 2) | torch.eye(9).bool()
    assert torch.equal(inputs.amax(0) > 0, reached)
    torch.testing.assert_close(inputs.sum(2), torch.ones(400, 9))
    torch.testing.assert_close(torch.stack([one.frames[..., 0] for one in mixed]), inputs)


def test_mix_term_counts_only_sure_entries():
    alone = torch.tensor([[0.96, 0.04, 0.5, 0.01], [0.1, 0.01, 0.01, 0.06]], requires_grad=True)
    together = torch.tensor([[0.7, 0.2, 0.9, 0.9], [0.9, 0.1, 0.9, 0.9]], requires_grad=True)
    sources = torch.tensor([[0, 1], [1, 0]])
    both = [Prediction(one[:, None], one) for one in (alone, together)]
    term = mix_consistency(*both, sources)
    assert term.item() == pytest.approx(2 * (0.09 + 0.04 + 0.01 + 0.01) / 8)
    term.backward()
    assert alone.grad is None


def test_warp_term_rolls_the_original_and_reaches_both_sides():
    one = torch.tensor([[[0.9], [0.1], [0.2]]], requires_grad=True)
    other = torch.tensor([[[0.2], [0.6], [0.1]]], requires_grad=True)
    view = augment.View(one, lambda frames: frames.roll(1, 1))
    term = warp_consistency(Prediction(one, one[:, 0]), Prediction(other, other[:, 0]), view)
    assert term.item() == pytest.approx(0.09 / 3 + 0.49)
    term.backward()
    assert one.grad.any() and other.grad.any()


@pytest.mark.parametrize("weight", [1, 2])
def test_rct_terms(weight, monkeypatch):
    """Each clip is mixed with itself, which doubles it, and the warp halves it."""
    monkeypatch.setattr(augment, "draw_sources", lambda rows: torch.arange(rows).repeat(2, 1))
    monkeypatch.setattr(augment, "warp", lambda *given: augment.View(given[-1] / 2))
    model = Echo()
    method = Rct(model, weight=weight, warps=("pitch",))
    method.teacher.network.gain.fill_(0)
    batch = batch_of([[0.4], [0.02], [0.04], [0.2]], "swuu", [[1.0], [0], [0], [0]])
    teacher = weight * R * (1 + 4 + 0.25) * (0.16 + 0.0004 + 0.0016 + 0.04) / 12
    # Strong and weak outputs are equal here, so the sum over both of term / 2 is the term.
    warp = 0.2**2 / 4 + 0.01**2 / 4 + (0.02**2 + 0.1**2) / 2 / 2
    mix = 0 / 4 + 0.04**2 / 4 + (0.08**2 + 0) / 2 / 2
    assert values(method.losses(model, batch, HALF_RAMP)) == pytest.approx(
        {
            "strong": -math.log(0.4 * 0.8 * 0.2) / 3,
            "weak": -math.log(0.98 * 0.96 * 0.99) / 3,
            "teacher_strong": teacher,
            "teacher_weak": teacher,
            "self_warp": weight * R * warp,
            "self_mix": weight * R * mix,
        },
        rel=1e-5,
    )


def test_pseudo_labels_yield_to_labels(monkeypatch):
    monkeypatch.setattr(self_training, "require_spectra", lambda *_, **__: None)
    batch = batch_of([[0.75, 0.25]] * 4, "swwu", [[0.0, 1], [0, 0], [0, 0], [0, 0]], [1.0, 1, 0, 0])
    labelled = self_training.SelfTraining(Echo()).pseudo_labelled(batch)
    expected = torch.tensor([[0, 1], [1, 1 / 9], [0, 0], [0.9, 0.1]])
    torch.testing.assert_close(labelled.frames[..., 0], expected)
    assert labelled.tags.flatten().tolist() == pytest.approx([1, 1, 0, 0.5])


@pytest.mark.parametrize("shape", [(16, 64), (64, 16)])
def test_muon_updates_are_nearly_orthogonal(shape):
    torch.manual_seed(0)
    matrix = torch.randn(shape) * 1e-4
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalise(matrix) - left @ right, 2) < 0.35


def test_edges_lie_around_onsets_and_offsets():
    targets = torch.tensor([0.0] * 4 + [1] * 6 + [0] * 3)[None, :, None]
    assert self_training.edges(targets).flatten().tolist() == [0, 0, *[1] * 4, 0, 0, *[1] * 4, 0]
