"""SimCLR, FixMatch and their augmentations, against cases worked by hand."""

import math

import pytest
import torch

from sedkit import InputError
from sedkit.models.network import Network
from sedkit.training import spectral
from sedkit.training.batch import Batch, Progress
from sedkit.training.clip_views import THESIS, change_waveforms
from sedkit.training.methods import METHODS
from sedkit.training.methods.fixmatch import pseudo_label_loss
from sedkit.training.methods.simclr import nt_xent

PROGRESS = Progress(1, 0.5, 0.0)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def classifier(encoder="tcn", **settings):
    head = {"type": "classification", "pooling": "last"}
    return Network({"type": encoder, "width": 4, **settings}, head, "abc")


def batch(labelled, unlabelled):
    rows = labelled + unlabelled
    known = (torch.arange(rows) >= unlabelled)[:, None].expand(rows, 3)
    tags = torch.eye(3)[torch.arange(rows) % 3] * known
    return Batch(torch.randn(rows, 200), torch.zeros(rows, 1, 3), tags, known & False, known)


def test_contrastive_loss_is_the_formula():
    z = torch.randn(6, 5)
    score = [[math.exp(torch.cosine_similarity(a, b, 0) / 0.1) for b in z] for a in z]
    each = [-math.log(row[(i + 3) % 6] / (sum(row) - row[i])) for i, row in enumerate(score)]
    assert float(nt_xent(z, 0.1)) == pytest.approx(sum(each) / 6, rel=1e-4)


def test_rejected_clips_count_in_the_mean():
    guesses = torch.tensor([[0.95, 0.05], [0.4, 0.6], [0.25, 0.75], [0.1, 0.9]])
    logits = torch.tensor([[0.5, 0.5], [0.5, 0.5], [0.5, 0.5], [0.8, 0.2]]).log()
    loss, accepted = pseudo_label_loss(logits, guesses, 0.75)
    assert (loss, accepted) == (pytest.approx(math.log(2 * 5) / 4), 0.5)


def test_cooldown_falls_linearly_and_stays():
    method = METHODS.build({"type": "fixmatch", "cooldown": 10}, classifier())
    assert [method.threshold_at(n) for n in (0, 5, 10, 99)] == pytest.approx([0.9, 0.5, 0.1, 0.1])
    assert METHODS.build({"type": "fixmatch"}, classifier()).threshold_at(99) == 0.9


def test_projector_has_the_size_that_the_thesis_implies():
    method = METHODS.build({"type": "simclr"}, classifier(width=30, blocks=1))
    assert sum(p.numel() for p in method.parameters()) == 4064


def test_shift_is_exact_and_goes_both_ways():
    ramp = torch.arange(1.0, 21).expand(40, 20)
    for name, end, start in (("shift", [0] * 3, [0] * 3), ("roll", [1, 2, 3], [18, 19, 20])):
        rows = set(map(tuple, change_waveforms(ramp, {name: 0.15}, 1).tolist()))
        assert rows == {(*range(4, 21), *end), (*start, *range(1, 18))}


def test_mix_keeps_five_sevenths_and_takes_the_rest_from_one_other_clip():
    mixed = change_waveforms(torch.eye(500), {"mix": 2}, 1)
    assert mixed.diag().mean() == pytest.approx(5 / 7, abs=0.02)
    assert (mixed > 0).sum(1).tolist() == [2] * 500
    torch.testing.assert_close(mixed.sum(1), torch.ones(500))


@pytest.mark.parametrize("picks", [1, 2])
def test_each_clip_gets_so_many_different_augmentations(picks):
    audio = torch.tensor([1.0, 2.0]).repeat(150)[:, None].expand(300, 400) + torch.rand(300, 1) / 2
    changed = change_waveforms(audio, THESIS, picks)
    middle = changed[:, 100:300]
    mixed = (middle.amax(1) != audio[:, 0]) | ((middle > 0) & (middle != audio[:, :1])).any(1)
    masked = (middle != middle[:, :1]).any(1)
    shifted = (changed[:, :60] == 0).all(1) | (changed[:, -60:] == 0).all(1)
    assert (mixed.int() + masked + shifted)[~mixed].tolist() == [picks] * int((~mixed).sum())
    assert mixed.float().mean() == pytest.approx(picks / 3, abs=0.1)


def test_an_excerpt_finds_a_brief_sound():
    spectra = torch.full((50, 400, 4), 1e-4)
    spectra[:, 300:305] = 1
    excerpts = spectral.excerpt(spectra, 41, 0.25)
    assert excerpts.shape == (50, 41, 4)
    assert (excerpts.amax((1, 2)) > 0.9).sum() >= 48


def test_a_step_draws_each_kernel_once_and_penalises_its_norm():
    model, draws = classifier("ckcnn", blocks=1), []
    convolutions = model.encoder.blocks[0].convolutions
    convolutions[1].kernel.register_forward_hook(lambda *_: draws.append(1))
    method = METHODS.build({"type": "fixmatch", "kernel_decay": 0.5}, model)
    terms = method.losses(model, batch(3, 4), PROGRESS)
    assert len(draws) == 1
    torch.testing.assert_close(terms["kernels"], sum(c.magnitude(200) for c in convolutions) / 2)


def test_fixmatch_without_augmentation_is_the_formula():
    model, rows = classifier(blocks=2), batch(3, 5)
    torch.nn.init.normal_(model.head.dense.weight, std=3)
    probabilities = model(rows.inputs).clip.detach()
    confidence = probabilities[:5].amax(1).sort().values
    settings = {"waveform": {}, "threshold": float(confidence[2:4].mean()), "unlabelled_weight": 2}
    method = METHODS.build({"type": "fixmatch", **settings}, model)
    terms = method.losses(model, rows, PROGRESS)
    torch.testing.assert_close(terms["labelled"], -(rows.tags * probabilities.log()).sum() / 3)
    torch.testing.assert_close(terms["unlabelled"], -2 * confidence[3:].log().sum() / 5)
    assert method.figures == {"accepted": pytest.approx(0.4)}
    assert set(method.losses(model, batch(3, 0), PROGRESS)) == {"labelled"}


@pytest.mark.parametrize(("alignment", "accepted"), [(0, 1), (0.1, 1), (2, 0)])
def test_alignment_offsets_a_favoured_class_within_its_limit(alignment, accepted):
    model = classifier(blocks=1)
    model.head.dense.bias.data = torch.tensor([3.0, 0, 0])
    method = METHODS.build({"type": "fixmatch", "alignment": alignment, "threshold": 0.8}, model)
    for _ in range(20):
        method.losses(model, batch(3, 4), PROGRESS)
    assert method.figures["accepted"] == accepted


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"spectral": {"noise": 0.1}}, "plain spectra"),
        ({"waveform": {"shift": 15}}, "waveform.shift: is a share"),
        ({"waveform": {"echo": 1}}, "'mix', 'shift'"),
    ],
)
def test_unusable_augmentations_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        METHODS.build({"type": "simclr", **settings}, classifier())


def test_loudness_pooling_ignores_quiet_stretches():
    head = {"type": "classification", "pooling": "loudness"}
    model = Network({"type": "m11", "width": 2}, head, "ab")
    frames = torch.randn(1, 10, model.encoder.dim)
    model.encoder.body = lambda _: frames
    audio = torch.zeros(1, 1000)
    audio[:, 200:300], audio[:, 700:800] = 3, -1
    expected = (3 * frames[:, 2] + frames[:, 7]) / 4
    torch.testing.assert_close(model.head.embed(model.encoder, audio), expected)


def test_one_class_is_refused():
    with pytest.raises(InputError, match="two classes"):
        Network({"type": "clip_cnn"}, {"type": "classification"}, ["owl"])
