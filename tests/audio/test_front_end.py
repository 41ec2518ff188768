"""The mel, the speech detector and the cutting of windows."""

from importlib.metadata import distribution

import numpy as np
import pytest
import torch
import whisper
from speech import RATE, chords, clip, join, noise, seconds, silence

from whisperdec.audio.mel import window_mel
from whisperdec.audio.vad import VAD_FRAME, Vad
from whisperdec.audio.windows import cut_windows


@pytest.mark.parametrize("bins", [80, 128])
def test_the_mel_equals_openai_whispers(bins):
    samples = torch.from_numpy(clip("weather"))
    wanted = whisper.log_mel_spectrogram(whisper.pad_or_trim(samples), bins)
    assert torch.allclose(window_mel(samples, bins), wanted, atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.skipif(not hasattr(torch.jit, "load"), reason="its model is TorchScript")
def test_the_detector_equals_sileros_own_code():
    samples = join(silence(1), clip("train"), chords(2))[: 180 * VAD_FRAME]
    silero = torch.jit.load(
        distribution("silero-vad").locate_file("silero_vad/data/silero_vad.jit")
    )
    wanted = [
        silero(torch.from_numpy(frame), RATE).item() for frame in samples.reshape(-1, VAD_FRAME)
    ]
    detector = Vad()
    got = join(detector(samples[: 50 * VAD_FRAME]), detector(samples[50 * VAD_FRAME :]))
    np.testing.assert_allclose(got, wanted, atol=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_windows_cover_the_recording_whatever_the_block_size(seed):
    rng = np.random.default_rng(seed)
    makers = silence, chords, lambda s: noise(s, 0.01), lambda _: clip("garden")
    samples = join(*(makers[rng.integers(4)](rng.uniform(0.5, 35)) for _ in range(6)))
    windows = list(cut_windows([samples]))
    assert np.array_equal(join(*(window.samples for window in windows)), samples)
    assert all(0 < window.duration <= 30 for window in windows)
    again = cut_windows(np.array_split(samples, 97))
    assert [window.offset for window in again] == [window.offset for window in windows]


def test_unbroken_speech_is_cut_at_a_pause():
    unit = join(clip("weather"), silence(0.5))
    windows = list(cut_windows([np.tile(unit, 14)]))
    assert len(windows) == 3
    for window in windows[1:]:
        assert window.start % seconds(unit) > seconds(clip("weather")) - 0.15


def test_a_long_pause_gets_a_window_of_its_own():
    windows = list(cut_windows([join(clip("train"), silence(10), clip("weather"))]))
    assert [window.is_blank for window in windows] == [False, True, False]
