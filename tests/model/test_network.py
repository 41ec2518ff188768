import pytest
import torch
from speech import clip, text

from whisperdec.audio.mel import window_mel
from whisperdec.decoding.slot import Slot, prefill
from whisperdec.model.frame_reduction import EXACT, FrameReduction
from whisperdec.model.network import EncoderInput


def log_probabilities(model, reduction=EXACT):
    samples, network = torch.from_numpy(clip("garden")), model.network
    slot = Slot(network, network.new_cache(2), 1)
    window = EncoderInput(window_mel(samples, 80), len(samples) // 320 + 1, reduction)
    network.cache_audio(network.encode_batch([window]), slot.cache, [slot.index])
    return network.logits(prefill([tokens(model)], 0, [slot])[0].hidden).log_softmax(dim=1)


def tokens(model):
    special = model.tokenizer.special
    prompt = [*special.start_sequence("en", "transcribe"), special.no_timestamps]
    return prompt + model.tokenizer.encode(text("garden"), leading_space=True)


def divergence(wanted, got):
    return float((wanted.exp() * (wanted - got)).sum(dim=1).mean())


def test_float32_equals_openai_whisper(exact_model, openai_model):
    mel = window_mel(torch.from_numpy(clip("garden")), 80)
    with torch.no_grad():
        wanted = openai_model(mel[None], torch.tensor([tokens(exact_model)]))[0].log_softmax(dim=1)
    assert torch.allclose(log_probabilities(exact_model), wanted, atol=2e-3)


def test_int8_is_close_to_float32(model, exact_model):
    assert divergence(log_probabilities(exact_model), log_probabilities(model)) < 0.01


@pytest.mark.parametrize(
    "reduction", [FrameReduction(50, 16), FrameReduction(200, 13), FrameReduction(50, 16, 2, 0.7)]
)
def test_fewer_frames_change_little(exact_model, reduction):
    assert (
        divergence(log_probabilities(exact_model), log_probabilities(exact_model, reduction)) < 0.02
    )


@pytest.mark.parametrize("audio_frames", [1, 2, 749, 1449, 1450, 1451, 1500])
def test_the_frames_kept_stand_for_the_whole_window(model, audio_frames):
    window = EncoderInput(torch.zeros(80, 3000), audio_frames, FrameReduction(50, 16, 2, 0.7))
    (features,) = model.network.encode_batch([window])
    assert features.counts.sum() == 1500
    assert len(features.counts) == features.frames.shape[1]
