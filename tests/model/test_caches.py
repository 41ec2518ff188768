"""The compiled kernels and the int8 weights on disk: losing either costs only time."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from speech import SAMPLES, clip, said, words

import whisperdec
from whisperdec.model.loading import choose_precision

pytestmark = pytest.mark.skipif(
    choose_precision(None, torch.device("cpu")) != "int8", reason="needs AVX2"
)
DAY = 24 * 3600
KERNEL = """
from whisperdec.model.int8.caching import cached

@cached
def triple(x):
    return 3 * x
"""


def truncate(data):
    return data[: len(data) // 2]


def zero_the_middle(data):
    third = len(data) // 3
    return data[:third] + bytes(third) + data[2 * third :]


def flip_a_bit(data):
    flipped = bytearray(data)
    flipped[len(data) // 2] ^= 1
    return bytes(flipped)


def damage(file, how):
    """Under a new inode, since a model may have the old one mapped."""
    data = file.read_bytes()
    file.unlink()
    file.write_bytes(how(data))


@pytest.fixture
def triple(tmp_path, monkeypatch):
    """Makes a cached function afresh, as a new process would."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    (source := tmp_path / "kernel.py").write_text(KERNEL)

    def define():
        names = {"__name__": __name__}
        exec(compile(KERNEL, source, "exec"), names)
        return names["triple"]

    return define


@pytest.mark.parametrize("how", [truncate, zero_the_middle, flip_a_bit])
@pytest.mark.parametrize("suffix", ["nbc", "nbi"])
def test_damaged_compiled_code_is_compiled_again(triple, tmp_path, suffix, how):
    triple()(1)
    damage(*tmp_path.rglob(f"*.{suffix}"), how)
    for hits in (0, 1):
        function = triple()
        assert (function(5), function.stats.cache_hits.total()) == (15, hits)


def test_code_for_other_types_is_not_run(triple, tmp_path):
    function = triple()
    function(1), function(1.0)
    shutil.copy(*sorted(tmp_path.rglob("*.nbc")))
    function = triple()
    assert (function(0.5), function.stats.cache_hits.total()) == (1.5, 0)


def test_code_compiled_from_other_sources_is_removed(triple, tmp_path, monkeypatch):
    triple()(1)
    monkeypatch.setattr("whisperdec.model.int8.caching._VERSION", "later")
    triple()(1)
    assert [file.name[:5] for file in tmp_path.rglob("*.nb?")] == ["later"] * 2


def test_the_command_runs_where_nothing_can_be_written(tmp_path):
    package = tmp_path / "whisperdec"
    caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(whisperdec.__file__).parent, package, ignore=caches)
    (package / "model/int8/__pycache__").touch()  # A mode would not stop root.
    env = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    call = [sys.executable, "-m", "whisperdec", "transcribe", "-m", "tiny", "-f", "txt"]
    text = subprocess.check_output(
        [*call, SAMPLES / "train.wav"], cwd=tmp_path, env=env | {"HOME": os.devnull}, text=True
    )
    assert words(text) == said("train")


@pytest.fixture
def weights(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    whisperdec.load("tiny", device="cpu")
    (file,) = tmp_path.rglob("int8-*.pt")
    return file


@pytest.mark.parametrize("how", [truncate, zero_the_middle, flip_a_bit])
def test_damaged_weights_are_made_again(model, weights, how):
    damage(weights, how)
    damaged = weights.read_bytes()
    again = whisperdec.load("tiny", device="cpu")
    assert again.transcribe(clip("train")) == model.transcribe(clip("train"))
    assert (weights.read_bytes() == damaged) is False
    inode = weights.stat().st_ino
    whisperdec.load("tiny", device="cpu")
    assert weights.stat().st_ino == inode


def test_weights_that_have_long_gone_unused_are_removed(weights):
    ages = {weights.name: 90, "int8-old.pt": 31, "int8-recent.pt": 29, "notes.pt": 90}
    for name, days in ages.items():
        (file := weights.with_name(name)).touch()
        os.utime(file, (time.time() - days * DAY,) * 2)
    whisperdec.load("tiny", device="cpu")
    assert {file.name for file in weights.parent.glob("*.pt")} == ages.keys() - {"int8-old.pt"}
