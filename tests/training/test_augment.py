"""Labels follow the audio under each augmentation."""

from typing import get_args

import pytest
import torch
import torch.nn.functional as F

from sedkit.models.encoders.crnn import CrnnEncoder
from sedkit.models.network import Network
from sedkit.training import augment, spectral
from sedkit.training.batch import Batch
from sedkit.training.methods.self_training import SelfTraining

RATE = 16000
TONES = (500, 4000)  # one class each


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def tone(hertz, samples):
    return torch.sin(2 * torch.pi * hertz * torch.arange(samples).double() / RATE).float()


def bursts(encoder, rows=4, samples=160000):
    """Strongly labelled clips, each with one burst of one class."""
    frames = torch.zeros(rows, encoder.frames(samples), 2)
    audio = torch.zeros(rows, samples)
    for row in range(rows):
        first = 10 + 35 * row
        frames[row, first : first + 30, row % 2] = 1
        span = slice(first * encoder.hop, (first + 30) * encoder.hop)
        audio[row, span] = tone(TONES[row % 2], 30 * encoder.hop)
    known = torch.ones(rows, 2, dtype=torch.bool)
    return Batch(audio, frames, frames.amax(1), known, ~known)


def heard(features, frames):
    """Whether each class's half of the spectrum sounds at the middle of each frame."""
    hops = (features.shape[1] - 1) // frames
    middle = features[:, hops // 2 :: hops][:, :frames]
    halves = torch.stack([half.amax(2) for half in middle.chunk(2, 2)], -1)
    return halves > 0.05 * halves.amax((1, 2), keepdim=True)


def assert_follows(features, targets, slack=1, silenced=0.0):
    def spread(x):
        return F.max_pool1d(x.mT.float(), 2 * slack + 1, 1, slack).mT > 0.5

    sound, inside = heard(features, targets.shape[1]), ~spread(1 - targets)
    assert inside.any()
    assert not (sound & ~spread(targets)).any()
    assert (inside & ~sound).sum() <= silenced * inside.sum()


@pytest.mark.parametrize("strength", [1, 3, 5])
@pytest.mark.parametrize("kind", get_args(augment.Warp))
def test_labels_follow_each_warp(kind, strength):
    encoder = CrnnEncoder()
    batch = bursts(encoder)
    features = encoder.front(batch.inputs)
    view = augment.warp(kind, strength, encoder, batch.inputs, features)
    assert not torch.equal(view.features, features)
    assert_follows(view.features, view.follow(batch.frames), silenced=0.3 * ("mask" in kind))


@pytest.mark.parametrize("strength", [1, 2, 3, 4, 5])
def test_shift_moves_audio_and_labels_by_the_same_whole_frames(strength, monkeypatch):
    encoder = CrnnEncoder()
    monkeypatch.setattr(encoder, "front", lambda audio: audio)
    view = augment.time_shift(encoder, (torch.arange(160000) // 1024)[None], strength)
    labels = view.follow(torch.arange(156)[None, :, None])[0, :, 0]
    assert labels[156 * strength // 10] == 0
    assert torch.equal(view.features[0, : 156 * 1024], labels.repeat_interleave(1024))


def test_hard_mixup_adds_audio_and_joins_labels():
    encoder, counts = CrnnEncoder(), set()
    batch = bursts(encoder)
    for _ in range(6):
        sources = augment.draw_sources(4)
        counts.add(len(sources))
        assert sources[0].tolist() == [0, 1, 2, 3] and (sources.sort().values == sources[0]).all()
        mixed = augment.hard_mixup(batch, sources)
        torch.testing.assert_close(mixed.inputs[0], sum(batch.inputs[i] for i in sources[:, 0]))
        assert_follows(encoder.front(mixed.inputs), mixed.frames)
        assert torch.equal(mixed.tags, mixed.frames.amax(1)) and mixed.frames.max() == 1
    assert counts == {2, 3}


def test_masks_have_the_published_sizes():
    silent = (augment.time_mask(torch.ones(40, 160000), RATE, 2) == 0).sum(1)
    assert silent.max() == 10 * 1600 and silent.min() < silent.max()
    masked = augment.frequency_mask(torch.ones(40, 3, 128), 4)[:, 0] == 0
    first = masked.int().argmax(1)
    assert (masked.sum(1) == 8).all() and masked[torch.arange(40), first + 7].all()
    assert len(first.unique()) > 20


def test_filter_has_shared_edges_and_a_gain_per_clip():
    stretches = set()
    for _ in range(30):
        decibels = 20 * augment.filter_augment(torch.ones(200, 1, 128))[:, 0].log10()
        assert -7.51 < decibels.min() < -7 and 5.5 < decibels.max() < 6.01
        stretches.add(1 + int(decibels.diff().any(0).sum()))
    assert stretches == {2, 3, 4}


def test_pitch_goes_up_as_often_as_down(monkeypatch):
    encoder, audio = CrnnEncoder(), tone(1000, RATE)[None]
    monkeypatch.setattr(encoder, "front", lambda audio: torch.fft.rfft(audio).abs().argmax())
    peaks = [int(augment.warp("pitch", 4, encoder, audio, None).features) for _ in range(100)]
    assert set(peaks) == {891, 1122}  # 200 cents from 1000 Hz
    assert 35 < peaks.count(891) < 65


def test_labels_follow_the_default_methods_distortions():
    network = Network({"type": "quick"}, {"type": "detection"}, ["low", "high"])
    batch = bursts(network.encoder)
    batch.inputs = network.encoder.front(batch.inputs)
    method = SelfTraining(network, band_mask=0, filter_db=3)
    for _ in range(10):
        distorted = method.distorted(batch)
        assert not torch.equal(distorted.frames, batch.frames)
        assert_follows(distorted.inputs, distorted.frames)
        torch.testing.assert_close(distorted.tags, distorted.frames.amax(1))


def test_weak_rows_are_never_mixed_into_strong_ones():
    network = Network({"type": "quick"}, {"type": "detection"}, ["low", "high"])
    batch = bursts(network.encoder)
    batch.inputs = network.encoder.front(batch.inputs)
    batch.has_frames[1::2], batch.has_tags[1::2], batch.frames[1::2] = False, True, 0
    for _ in range(10):
        distorted = SelfTraining(network, band_mask=0, mix=1).distorted(batch)
        assert_follows(distorted.inputs[::2], distorted.frames[::2])
        assert torch.equal(heard(distorted.inputs, 250).any(1)[1::2], distorted.tags[1::2] > 0.5)


def test_band_mask_is_one_stretch_of_bands():
    spectra = 1 + torch.rand(50, 8, 64)
    changed = (spectral.mask_bands(spectra, 0.25) != spectra).any(1)
    assert 12 < changed.sum(1).max() <= 16 and changed.diff().sum(1).max() == 2


def test_half_the_clips_keep_their_pitch():
    spectra = torch.zeros(400, 1, 64).index_fill(2, torch.tensor(50), 1)
    warped = spectral.recolour(spectra, warp=0.1, decibels=0)
    assert 170 < (warped == spectra).all(2).sum() < 230
    assert warped.argmax(2).min() < 45 and warped.argmax(2).max() > 55
