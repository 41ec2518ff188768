"""What is known of a checkpoint from its files."""

import json

import pytest
from finetunes import copy_of_tiny, tiny_weights, with_lora
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import whisperdec
from whisperdec import ModelError
from whisperdec.model.checkpoints.checkpoint import Checkpoint
from whisperdec.model.checkpoints.generation_config import GenerationConfig
from whisperdec.model.frame_reduction import CAREFUL, safe_reduction


def config_of(source):
    return Checkpoint.open(source).config


def merges_frames(source):
    reduction = safe_reduction(config_of(source), 1400)
    assert reduction.merge_after or reduction == CAREFUL
    return bool(reduction.merge_after)


def test_the_published_weights_are_known_in_any_file(tmp_path, openai_checkpoint):
    halves = copy_of_tiny(tmp_path, {name: t.half() for name, t in tiny_weights().items()})
    assert all(map(merges_frames, ["tiny", "tiny.en", openai_checkpoint, halves]))


@pytest.mark.parametrize("precision", ["float16", "int8", "q4_0", "q4_1"])
def test_a_converted_file_is_told_from_that_of_a_fine_tune(tmp_path, precision):
    tuned = copy_of_tiny(tmp_path / "tuned", with_lora(tiny_weights(), "q_proj"))
    assert merges_frames(whisperdec.convert("tiny", tmp_path / "a", precision=precision))
    assert not merges_frames(whisperdec.convert(tuned, tmp_path / "b", precision=precision))


@pytest.mark.parametrize("part", ["v_proj", "layers.3.fc2", "embed_tokens"])
def test_a_fine_tune_with_a_frozen_encoder_inherits_no_merging(tmp_path, part):
    assert not merges_frames(copy_of_tiny(tmp_path, with_lora(tiny_weights(), part)))


@pytest.mark.parametrize(
    ("settings", "language", "translates"),
    [
        ({}, None, False),
        ({"language": "Hindi", "task": "transcribe"}, "hi", False),
        ({"language": "<|en|>"}, "en", False),
        ({"language": "de", "task": "translate"}, "de", True),
        ({"language": "klingon", "forced_decoder_ids": None}, None, False),
        ({"forced_decoder_ids": [[1, 50261], [2, 50358], [3, 50363]]}, "de", True),
        ({"forced_decoder_ids": [[1, 50259], [2, 50359], [3, 50363]]}, None, False),
    ],
)
def test_only_settings_that_were_not_inherited_count(tmp_path, settings, language, translates):
    newer = copy_of_tiny(tmp_path / "newer", generation_config=settings)
    older = copy_of_tiny(tmp_path / "older", config=settings, generation_config=None)
    for generation in (config_of(folder).generation for folder in (newer, older)):
        assert (generation.language, generation.translates) == (language, translates)


def test_the_published_list_of_suppressed_tokens_is_our_own(model):
    assert model.config.generation == GenerationConfig(None, False, model.tokenizer.symbol_tokens)


@pytest.mark.parametrize("content", ["{", "[1]", '{"suppress_tokens": 3}'])
def test_damaged_settings_are_refused(tmp_path, content):
    (copy_of_tiny(tmp_path) / "generation_config.json").write_text(content)
    with pytest.raises(ModelError, match="damaged"):
        config_of(tmp_path)


def test_a_converted_file_keeps_the_settings_and_opens_without_them(tmp_path):
    settings = {"language": "de", "task": "translate", "suppress_tokens": []}
    path = whisperdec.convert(copy_of_tiny(tmp_path, generation_config=settings), tmp_path / "new")
    assert config_of(path).generation == GenerationConfig("de", True, ())

    with safe_open(path, "pt") as file:
        header = json.loads(file.metadata()["whisperdec"])
    del header["generation_config"]
    save_file(load_file(path), tmp_path / "old", {"whisperdec": json.dumps(header)})
    old = config_of(tmp_path / "old")
    assert (old.generation, old.release) == (GenerationConfig(), "tiny")
