"""Models that release 0.3.0 converted still open, and compute what they did then."""

import json
import tarfile
from pathlib import Path

import pytest

import whisperdec

DATA = Path(__file__).parents[1] / "data"
TRAIN = Path(__file__).parents[2] / "samples" / "train.wav"
EXPECTED = json.loads((DATA / "converted-v1.json").read_bytes())


@pytest.mark.parametrize("stored_as", ["int8", "q4_0", "q4_1", "float16"])
def test_a_model_from_release_0_3_generates_the_same_tokens(tmp_path, stored_as):
    path = tmp_path / f"{stored_as}.safetensors"
    with tarfile.open(DATA / "converted-v1.tar.xz") as archive:
        path.write_bytes(archive.extractfile(path.name).read())

    model = whisperdec.load(path, device="cpu", precision="float32")
    special = model.tokenizer.special
    prompt = [*special.start_sequence("en", "transcribe"), special.no_timestamps]
    tokens = model.generate(model.encode(TRAIN), prompt, max_tokens=8)

    expected = EXPECTED[stored_as]
    assert list(tokens) == expected["tokens"]
    assert model.tokenizer.decode(tokens) == expected["text"]
    assert tokens.logprobs == pytest.approx(expected["logprobs"], abs=1e-3)
