import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sedkit.core.audio import AudioInfo
from sedkit.core.windows import Windowing, Windows


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    length=st.integers(4, 600),
    block=st.integers(1, 200),
    overlap=st.sampled_from([0, 0.2, 0.5]),
    padding=st.sampled_from(["zeros", "repeat"]),
    stitch=st.sampled_from(["max", "fade"]),
)
def test_cutting_and_stitching_give_the_recording_back(length, block, overlap, padding, stitch):
    windows = Windows(Windowing(overlap=overlap, padding=padding, stitch=stitch), 100, 4, 41, 10)
    info, audio = AudioInfo(length, 100), np.arange(length, dtype="float32")
    cut = windows.cut(np.split(audio, range(block, length, block)), windows.starts(info))
    edges, values = windows.stitch(info, (window[:40:4, None] for window in cut))
    assert next(cut, None) is None
    np.testing.assert_allclose(values[:, 0], 100 * edges[:-1], rtol=1e-6)
    assert edges[-1] == length / 100 and 0.019 < edges[-1] - edges[-2] < 0.061


def test_the_reports_windows_and_their_maximum():
    windows = Windows(Windowing(), 16000, 1024, 160000, 156)
    assert windows.starts(AudioInfo(441000, 44100)) == [0]
    info = AudioInfo(20 * 16000, 16000)
    assert windows.starts(info) == [0, 8 * 16000, 16 * 16000]
    _, values = windows.stitch(info, (np.full((156, 1), level) for level in (0.25, 1, 0.5)))
    assert values[:, 0].tolist() == [0.25] * 125 + [1] * 156 + [0.5] * 31


@pytest.mark.parametrize(("length", "starts"), [(30, [0]), (102, [0]), (250, [0, 75, 150])])
def test_training_windows_cover_all_but_a_sliver(length, starts):
    assert Windows(Windowing(), 100, 4, 100, 25).training_starts(AudioInfo(length, 100)) == starts
