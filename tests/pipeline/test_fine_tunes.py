"""Fine-tunes are decoded as they were trained."""

import pytest
import torch
from finetunes import copy_of_tiny, tiny_weights, with_lora
from speech import checked, clip, join, said, seconds, silence, text, words

import whisperdec
from whisperdec import OptionError
from whisperdec.audio.mel import window_mel
from whisperdec.model.checkpoints import hub, releases
from whisperdec.model.checkpoints.checkpoint import Checkpoint
from whisperdec.pipeline.window.traits import Traits


@pytest.fixture(scope="module")
def untimed(tmp_path_factory):
    """Tiny, trained in the usual way: on single sentences, with no timestamps."""
    from transformers import WhisperForConditionalGeneration

    network = WhisperForConditionalGeneration.from_pretrained(hub.locate("tiny"))
    tokenizer = whisperdec.load_tokenizer("tiny")
    special, examples = tokenizer.special, []
    prompt = [*special.start_sequence("en", "transcribe"), special.no_timestamps]
    network.requires_grad_(False)
    for name in "train", "weather":
        audio = network.model.encoder(window_mel(torch.from_numpy(clip(name)), 80)[None])
        tokens = [*prompt, *tokenizer.encode(text(name), leading_space=True), special.eot]
        examples.append((audio, torch.tensor([tokens])))
    optimizer = torch.optim.Adam(network.model.decoder.layers.requires_grad_().parameters(), 1e-4)
    for audio, tokens in examples * 8:
        optimizer.zero_grad()
        inputs = {"decoder_input_ids": tokens[:, :-1], "labels": tokens[:, 1:]}
        network(encoder_outputs=audio, **inputs).loss.backward()
        optimizer.step()
    folder = tmp_path_factory.mktemp("untimed")
    network.save_pretrained(folder)
    return whisperdec.load(folder)


def load(folder, **files):
    return whisperdec.load(copy_of_tiny(folder, **files), precision="float32")


def has_timestamps(model, result):
    first = model.tokenizer.special.first_timestamp
    return any(token >= first for segment in result.segments for token in segment.tokens)


@pytest.mark.parametrize("stops_early", [False, True])
def test_a_model_without_timestamps_gives_all_its_text_with_times(untimed, stops_early):
    marks = torch.tensor([untimed.tokenizer.encode(mark) for mark in ".,"])

    def one_clause(logits, state):
        logits[torch.isin(state.tokens[:, -1], marks), state.special.eot] += 100 * stops_early
        return logits

    names = ["garden", "weather", "train"]
    parts = [join(clip(name), silence(0.4)) for name in names]
    result = checked(untimed.transcribe(join(*parts), words=True, processors=[one_clause]))
    assert not has_timestamps(untimed, result)
    assert "speech without text" not in [span.reason for span in result.skipped]
    # So much training on two sentences costs it some words, but no clause may go missing.
    telling = ["sister", "flowers", "evening", "birds", "cold", "north", "london"]
    assert [word for word in words(result.text) if word in telling] == telling
    timed = {words(w.word)[0]: w.start for segment in result.segments for w in segment.words}
    assert timed["train"] == pytest.approx(sum(map(seconds, parts[:2])) + 0.5, abs=0.3)
    assert not any(". " in segment.text for segment in result.segments)


def test_it_takes_a_prefix_and_gives_timestamps_if_asked(untimed):
    opening = " ".join(text("train").split()[:2])
    result = untimed.transcribe(clip("train"), prefix=opening)
    assert words(result.text)[:6] == said("train")[:6]
    assert not has_timestamps(untimed, result)
    for options in {"preset": "reference"}, {"stack": untimed.default_stack()}:
        assert has_timestamps(untimed, untimed.transcribe(clip("train"), **options))


def test_a_fine_tune_that_kept_its_timestamps_uses_them(tmp_path):
    model = load(tmp_path, weights=with_lora(tiny_weights(), "v_proj"))
    assert has_timestamps(model, model.transcribe(clip("train")))


def test_the_models_language_and_task_hold_unless_others_are_given(tmp_path, exact_model):
    tuned = load(tmp_path, generation_config={"language": "german", "task": "translate"})
    audio = clip("train")
    assert tuned.transcribe(audio) == exact_model.transcribe(audio, language="de", task="translate")
    for options in {"language": "en,de"}, {"multilingual": True}:
        own = tuned.transcribe(audio, task="transcribe", **options)
        assert own == exact_model.transcribe(audio, **options)
    assert next(iter(tuned.detect_language(audio))) == "en"
    assert tuned.align(audio, text("train"), language="en").text.strip() == text("train")
    live = "".join(each.text for each in tuned.live([audio], language="en") if each.confirmed)
    assert words(live) == said("train")


def test_the_models_suppressed_tokens_replace_the_usual_symbols(tmp_path, model):
    (train,), (bracket,) = map(model.tokenizer.encode, (" train", " ["))
    tuned = load(tmp_path, generation_config={"suppress_tokens": [train]})
    assert " train" in model.transcribe(clip("train")).text
    assert train not in tuned.transcribe(clip("train")).segments[0].tokens
    for each, allowed in (model, False), (tuned, True):
        output = each.generate(each.encode(clip("train")), logit_bias={bracket: 50}, max_tokens=3)
        assert ("[" in output) == allowed


@pytest.mark.parametrize("task", [None, "translate"])
def test_a_pruned_decoder_may_translate(tmp_path, task):
    pruned = load(tmp_path, config={"decoder_layers": 3}, generation_config={"task": task})
    result = pruned.transcribe(silence(1), task="translate")
    assert any("pruned" in notice for notice in result.notices) == (task is None)


def test_turbo_cannot_translate_under_any_name(tmp_path, monkeypatch):
    weights = with_lora(tiny_weights(), "v_proj")
    stand_in = releases.fingerprint(Checkpoint.open(copy_of_tiny(tmp_path, weights)).tensors())
    monkeypatch.setitem(releases._FINGERPRINTS, "turbo", (stand_in,))
    with pytest.raises(OptionError, match=r"cannot translate.*large-v3"):
        load(tmp_path, weights=weights).transcribe(clip("train"), task="translate")


@pytest.mark.parametrize("name", ["distil-large-v3", "distil-whisper/distil-large-v2"])
def test_the_distilled_models_cannot_translate(tmp_path, name):
    model = load(tmp_path, config={"decoder_layers": 2})
    with pytest.raises(OptionError, match="cannot translate"):
        Traits.of(name, model.loop(whisperdec.Options()), model.tokenizer).task("translate")
