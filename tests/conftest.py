import os
import tempfile

import pytest

import whisperdec
from benchmarks.openai_checkpoint import write_pt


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
