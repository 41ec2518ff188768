import os
import signal
import sys
import tempfile

import pytest

import whisperdec
from benchmarks.openai_checkpoint import write_pt
from whisperdec.cli import main

pytest_plugins = ["browser"]


def pytest_configure():
    # A run in the background ignores Ctrl-C, and so would the commands that its tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def private_cache():
    """Keep the tests' converted weights out of the user's cache, but share their downloads."""
    from huggingface_hub import constants

    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(HF_HOME=constants.HF_HOME, XDG_CACHE_HOME=folder)
        yield


@pytest.fixture(scope="session")
def model():
    return whisperdec.load("tiny", device="cpu")


@pytest.fixture(scope="session")
def exact_model():
    return whisperdec.load("tiny", device="cpu", precision="float32")


@pytest.fixture(scope="session")
def openai_checkpoint(tmp_path_factory):
    path = tmp_path_factory.mktemp("openai") / "tiny.pt"
    write_pt("openai/whisper-tiny", path)
    return path


@pytest.fixture(scope="session")
def openai_model(openai_checkpoint):
    import whisper

    return whisper.load_model(str(openai_checkpoint), "cpu")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Call the command in this process, which spares each test the import of torch."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["whisperdec", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return call


@pytest.fixture
def transcribe(run):
    return lambda *arguments: run("transcribe", "-m", "tiny", *arguments)
