"""Arrays and tensors of every type and shape."""

import numpy as np
import pytest
import torch
from recordings import PCM, SPEECH, assert_holds, at_rate, read

from whisperdec.audio.source import Audio


@pytest.mark.parametrize(
    ("array", "tolerance"),
    [
        (PCM, 0),
        (PCM.astype(">i2"), 0),
        (PCM.astype(np.int32) << 16, 0),
        (((PCM >> 8) + 128).astype(np.uint8), 2**-7),
        (SPEECH, 0),
        (SPEECH.astype(np.float64), 0),
        (SPEECH.astype(np.float16), 2**-11),
        (SPEECH[::-1].copy()[::-1], 0),
        (torch.tensor(PCM), 0),
        (torch.tensor(SPEECH).bfloat16(), 2**-8),
        (torch.tensor(SPEECH, requires_grad=True)[None, None], 0),
    ],
)
def test_array_types(array, tolerance):
    np.testing.assert_allclose(read(array)[0], SPEECH, atol=tolerance, rtol=0)


@pytest.mark.parametrize("rate", [8000, 16_000, 44_100])
@pytest.mark.parametrize("shape", [(-1, 2), (2, -1), (-1, 1), (1, -1)], ids=str)
def test_array_shapes_and_rates(shape, rate):
    mono = at_rate(SPEECH, rate)
    array = np.stack([mono] * max(shape), axis=shape.index(max(shape)))
    before = array.copy()
    samples, _ = read(array, rate)
    assert_holds(samples)
    assert len(samples) == pytest.approx(len(SPEECH), abs=2)
    np.testing.assert_array_equal(array, before)


def test_blocks_share_no_memory_with_the_array():
    with Audio(SPEECH) as audio:
        assert not np.shares_memory(next(audio.blocks()), SPEECH)


@pytest.mark.parametrize("shape", [(0,), (0, 2), (2, 0)], ids=str)
def test_empty_array(shape):
    assert list(Audio(np.zeros(shape)).blocks()) == []
