import json
import os
import shutil
import socket
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file
from speech import SAMPLES, checked, clip, said, words

import whisperdec
from whisperdec import ModelError, OptionError
from whisperdec.model.checkpoints import hub


@pytest.fixture
def folder(tmp_path):
    """A checkpoint's settings, without its weights."""
    for name in ("config.json", "vocab.json"):
        shutil.copyfile(hub.locate("tiny") / name, tmp_path / name)
    return tmp_path


@pytest.fixture(scope="module")
def weights():
    return load_file(hub.locate("tiny") / "model.safetensors")


def assert_works(source):
    result = checked(whisperdec.load(source).transcribe(clip("weather"), words=True))
    assert words(result.text) == said("weather")
    return result


def test_an_openai_checkpoint_gives_the_same_words_and_times(openai_checkpoint, model):
    assert assert_works(openai_checkpoint) == model.transcribe(clip("weather"), words=True)


def test_a_sharded_half_precision_folder(folder, weights):
    shards = {name: f"model-{index % 2}.safetensors" for index, name in enumerate(weights)}
    for shard in set(shards.values()):
        save_file({n: t.half() for n, t in weights.items() if shards[n] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    assert_works(str(folder))


@pytest.mark.parametrize(
    "index", ['{"weight_map": {"a": "old"}}', '{"weight_map": {"a": "gone"}}', "{"]
)
def test_whole_weights_win_over_an_index_that_was_left_behind(folder, index):
    (folder / "model.safetensors").symlink_to(hub.locate("tiny") / "model.safetensors")
    (folder / "old").write_bytes(b"an earlier shard")
    (folder / "model.safetensors.index.json").write_text(index)
    assert_works(folder)


def test_a_pickled_fine_tune_with_no_vocabulary(folder, weights):
    torch.save(weights, folder / "pytorch_model.bin")
    (folder / "vocab.json").unlink()
    assert_works(folder)


def test_an_english_only_model():
    english = whisperdec.load("tiny.en")
    result = english.transcribe(clip("train"))
    assert (words(result.text), result.language) == (said("train"), "en")
    for options in ({"language": "de"}, {"task": "translate"}, {"multilingual": True}):
        with pytest.raises(OptionError, match="small"):
            english.transcribe(clip("train"), **options)


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"dims": Payload()}, tmp_path / "model.pt")
    with pytest.raises(ModelError, match="not safe"):
        whisperdec.load(tmp_path / "model.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("content", [b"", b"junk" * 100])
def test_damaged_weights_are_named(folder, content):
    for name, source in (("model.safetensors", folder), ("x.pt", folder / "x.pt")):
        (folder / name).write_bytes(content)
        with pytest.raises(ModelError, match="damaged"):
            whisperdec.load(source)


def test_weights_that_do_not_match_their_settings_are_refused(folder):
    (folder / "model.safetensors").symlink_to(hub.locate("tiny") / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    for change in ({"d_model": 512}, {"num_mel_bins": 128}, {"vocab_size": 51866}):
        (folder / "config.json").write_text(json.dumps(config | change))
        with pytest.raises(ModelError, match="shape"):
            whisperdec.load(folder)


@pytest.mark.parametrize(
    ("name", "message"), [("smal", "did you mean small"), ("./no/such.pt", "unknown model")]
)
def test_unknown_models(name, message):
    with pytest.raises(ModelError, match=message):
        whisperdec.load(name)


@pytest.mark.parametrize("cached", [True, False])
def test_without_a_network(model, tmp_path, cached):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        env = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{refusing.getsockname()[1]}"}
        env |= {} if cached else {"HF_HUB_CACHE": str(tmp_path)}
        command = [
            sys.executable,
            "-m",
            "whisperdec",
            "transcribe",
            SAMPLES / "train.wav",
            "-m",
            "tiny",
        ]
        run = subprocess.run(command, env=env, capture_output=True, text=True)
    if cached:
        assert (run.returncode, run.stderr) == (0, "")
    else:
        assert run.returncode == 1
        assert len(run.stderr.splitlines()) == 1
        assert "network" in run.stderr
