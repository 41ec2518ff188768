"""`whisperdec tokenize` and `whisperdec models`"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pytest

import whisperdec
from whisperdec.model.checkpoints import hub


@pytest.fixture
def tokenize(run):
    return lambda *arguments: run("tokenize", "-m", "tiny", *arguments)


def offline(cache, *arguments):
    """The command's output with its own caches, having checked that torch stayed out."""
    env = {"HF_HUB_CACHE": str(cache), "XDG_CACHE_HOME": str(cache), "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-X", "importtime", "-m", "whisperdec", *arguments]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, check=True)
    assert "torch" not in [line.rpartition("|")[2].strip() for line in done.stderr.splitlines()]
    return done.stdout


def put_in_cache(cache, repository, files):
    root, commit = cache / f"models--{repository.replace('/', '--')}", "0" * 40
    for name, content in {
        "refs/main": commit,
        **{f"snapshots/{commit}/{n}": c for n, c in files.items()},
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content, "utf-8")


def test_ids_and_their_pieces(tokenize):
    assert tokenize(" Hello, world") == (0, "2425\t' Hello'\n11\t','\n1002\t' world'\n", "")


def test_a_split_character_is_shown_as_bytes(tokenize):
    assert tokenize("雨鬱")[1] == "35339\t'雨'\n32506\tb'\\xe9\\xac'\n109\tb'\\xb1'\n"


@pytest.mark.parametrize("text", [" Grüße,\n東京 <|en|>", "-", ""])
def test_bare_ids_decode_to_the_text(tokenize, model, text):
    ids = tokenize("--ids", text)[1].strip()
    assert json.loads(f"[{ids}]") == model.tokenizer.encode(text)
    assert tokenize("--decode", ids) == (0, text + "\n", "")


def test_special_tokens_are_spelled_out(tokenize):
    assert tokenize("--decode", "[50258,", "50259,", "2425", "50439]")[1] == (
        "<|startoftranscript|><|en|> Hello<|1.50|>\n"
    )


@pytest.mark.parametrize("arguments", [["51865"], ["hello"], ["1.5"], ["--", "-1"], ["--ids", "1"]])
def test_a_wrong_call_to_decode(tokenize, arguments):
    status, out, err = tokenize("--decode", *arguments)
    assert (status, out, len(err.splitlines())) == (2, "", 1)


def test_the_model_picks_the_vocabulary():
    assert whisperdec.load_tokenizer("tiny.en").encode(" Hello") == [18435]


def test_no_weights_are_downloaded_for_a_vocabulary(monkeypatch, tmp_path):
    source = hub.locate("tiny")

    def download(repository, allow_patterns):
        for file in source.iterdir():
            if any(map(file.match, allow_patterns)):
                shutil.copyfile(file, tmp_path / file.name)
        return tmp_path

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert whisperdec.load_tokenizer("example/fine-tune").encode(" Hello") == [2425]
    assert {file.suffix for file in tmp_path.iterdir()} == {".json"}


def test_tokenize_needs_no_torch_and_no_weights(tmp_path):
    files = {n: (hub.locate("tiny") / n).read_text("utf-8") for n in ("config.json", "vocab.json")}
    put_in_cache(tmp_path, "openai/whisper-small", files)
    assert offline(tmp_path, "tokenize", "--ids", " Hello") == "2425\n"


def test_tokenize_reads_a_converted_file_without_torch(tmp_path):
    file = whisperdec.convert("tiny.en", tmp_path / "english", precision="float16")
    assert offline(tmp_path, "tokenize", "--ids", " Hello", "-m", file) == "18435\n"


def test_every_name_is_listed_once(model):
    listed = whisperdec.list_models()
    names = [name for m in listed if m.parameters for name in (m.name, *m.aliases)]
    assert sorted(names) == sorted(hub.MODELS)
    tiny = listed[0]
    assert (tiny.name, tiny.path) == ("tiny", hub.locate("tiny"))
    assert tiny.size == Path(tiny.path, "model.safetensors").stat().st_size
    assert tiny.size / 4 == pytest.approx(tiny.parameters, rel=0.01)


def test_models_shows_what_is_cached_whole(tmp_path):
    whisper, weights = (
        {"config.json": '{"model_type": "whisper"}'},
        {"model.safetensors": "x" * 2000},
    )
    put_in_cache(tmp_path, "openai/whisper-base", whisper | weights)
    put_in_cache(tmp_path, "openai/whisper-small", whisper)
    put_in_cache(tmp_path, "openai/whisper-medium", whisper | {"model.safetensors.index.json": "{"})
    put_in_cache(tmp_path, "example/fine-tune", whisper | weights)
    put_in_cache(tmp_path, "example/other", {"config.json": '{"model_type": "bert"}'} | weights)
    (tmp_path / "whisperdec").mkdir()
    (tmp_path / "whisperdec/int8-0.pt").write_bytes(bytes(3000))

    table, note = offline(tmp_path, "models").split("\n\n")
    cached = [line.split()[0] for line in table.splitlines() if "2.0 kB" in line]
    assert cached == ["base", "example/fine-tune"]
    assert "3.0 kB" in note


def test_models_with_no_cache_at_all(tmp_path):
    _, first, *rest = offline(tmp_path / "missing", "models").splitlines()
    assert first.split() == ["tiny", "38", "M", "-", "openai/whisper-tiny"]
    assert len(rest) == len(set(hub.MODELS.values())) - 1
