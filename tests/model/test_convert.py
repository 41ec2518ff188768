import json
import os
import shutil
import struct
import subprocess
import sys
from functools import cache

import pytest
import torch
from cli.test_transcribe import COMMAND
from model.test_network import divergence, log_probabilities
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from speech import SAMPLES, clip, said, words

import whisperdec
from whisperdec import ModelError, OptionError
from whisperdec.model.checkpoints import converting, hub
from whisperdec.model.checkpoints.blocks import quantize
from whisperdec.model.checkpoints.checkpoint import Checkpoint

FC1 = "decoder.layers.0.fc1.weight"


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    """Tiny at some precision, under an extension that says nothing."""
    folder = tmp_path_factory.mktemp("converted")
    return cache(lambda p: whisperdec.convert("tiny", folder / f"{p}.bin", precision=p))


@pytest.fixture(scope="module")
def wanted(exact_model):
    return log_probabilities(exact_model)


@pytest.fixture
def altered(converted, tmp_path):
    """A copy of the q4_1 file with other tensors or header entries. None drops a tensor."""

    def alter(tensors, **entries):
        with safe_open(converted("q4_1"), "pt") as file:
            header = json.loads(file.metadata()["whisperdec"]) | entries
        kept = {n: t for n, t in (load_file(converted("q4_1")) | tensors).items() if t is not None}
        save_file(kept, tmp_path / "altered", {"whisperdec": json.dumps(header)})
        return tmp_path / "altered"

    return alter


def refusal(path):
    with pytest.raises(ModelError) as caught:
        whisperdec.load(path)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("precision", "megabytes", "limit"),
    [("float16", 77, 0.01), ("int8", 44, 0.01), ("q4_1", 38, 0.05), ("q4_0", 37, 0.05)],
)
def test_files_are_small_and_close_to_float32(converted, wanted, precision, megabytes, limit):
    assert converted(precision).stat().st_size < megabytes * 1e6
    assert divergence(wanted, log_probabilities(whisperdec.load(converted(precision)))) < limit


def test_a_file_runs_on_plain_torch_too(converted):
    model = whisperdec.load(converted("q4_0"), precision="float32")
    assert words(model.transcribe(clip("train")).text) == said("train")


def test_a_file_from_the_command_needs_nothing_else(run, converted, tmp_path):
    status, out, err = run("convert", "tiny", "-o", "new/tiny.pt", "--precision", "q4_1")
    assert (status, out[:17], err) == (0, "new/tiny.pt: q4_1", "")
    made = tmp_path / "new/tiny.pt"
    assert made.read_bytes() == converted("q4_1").read_bytes()
    assert list(made.parent.iterdir()) == [made]
    (tmp_path / "plain").touch()
    assert made.stat().st_mode == (tmp_path / "plain").stat().st_mode

    env = os.environ | {"HF_HUB_CACHE": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
    command = [*COMMAND, "transcribe", SAMPLES / "train.wav", "-m", made, "-f", "txt"]
    assert words(subprocess.check_output(command, env=env, text=True)) == said("train")


def test_a_pickled_folder_with_a_tied_output_and_no_vocabulary(converted, tmp_path):
    shutil.copyfile(hub.locate("tiny") / "config.json", tmp_path / "config.json")
    weights = load_file(converted("float16"))
    weights["proj_out.weight"] = weights["decoder.embed_tokens.weight"]
    torch.save(weights, tmp_path / "pytorch_model.bin")
    made = whisperdec.convert(tmp_path, tmp_path / "again", precision="float16")
    assert made.read_bytes() == converted("float16").read_bytes()


def test_an_output_layer_of_its_own_is_kept(altered, tmp_path):
    source = altered({"proj_out.weight": torch.ones(51865, 384, dtype=torch.half)})
    made = whisperdec.convert(source, tmp_path / "again", precision="float16")
    *_, last = Checkpoint.open(made).parts()
    assert (last["logits.weight"] == 1).all()


def test_version_1_is_read_as_documented(tmp_path):
    """Users keep these files: extend this test for a new version, and never change it."""

    def halves(*values):
        return struct.pack(f"<{len(values)}e", *values)

    tensors = {}

    def plain(name, *shape):
        tensors[name] = "F16", shape, halves(0.25) * torch.Size(shape).numel()

    def blocks(name, rows, columns, dtype, block, **numbers):
        shape = rows, columns // 32
        tensors[f"{name}.codes"] = dtype, (*shape, len(block)), block * (rows * shape[1])
        for part, values in numbers.items():
            tensors[f"{name}.{part}"] = "F16", shape, halves(*values) * (rows * shape[1] // 2)

    def layer(name, *shape):
        plain(f"{name}.weight", *shape)
        plain(f"{name}.bias", shape[0])

    nibbles = bytes.fromhex("1032547698badcfe efcdab8967452301")
    signed = struct.pack("32b", *range(-16, 16))
    blocks("decoder.embed_tokens.weight", 51865, 128, "I8", signed, scales=(0.5, 2))
    layer("encoder.conv1", 128, 80, 3)
    layer("encoder.conv2", 128, 128, 3)
    for side, positions in (("encoder", 1500), ("decoder", 448)):
        at = f"{side}.layers.0"
        plain(f"{side}.embed_positions.weight", positions, 128)
        layer(f"{side}.layer_norm", 128)
        layer(f"{at}.final_layer_norm", 128)
        blocks(f"{at}.fc1.weight", 512, 128, "U8", nibbles, scales=(0.5, -2))
        blocks(f"{at}.fc2.weight", 128, 512, "U8", nibbles, scales=(0.5, 2), minimums=(-3, 1))
        plain(f"{at}.fc1.bias", 512)
        plain(f"{at}.fc2.bias", 128)
    for at in ("encoder.layers.0.self", "decoder.layers.0.self", "decoder.layers.0.encoder"):
        layer(f"{at}_attn_layer_norm", 128)
        plain(f"{at}_attn.k_proj.weight", 128, 128)
        for part in ("q", "v", "out"):
            layer(f"{at}_attn.{part}_proj", 128, 128)
    vocabulary = (hub.locate("tiny") / "vocab.json").read_bytes()
    tensors["vocab.json"] = "U8", (len(vocabulary),), vocabulary

    entry = """{"version": 1, "precision": "q4_1", "config": {"d_model": 128,
        "encoder_layers": 1, "decoder_layers": 1, "num_mel_bins": 80, "vocab_size": 51865}}"""
    header, body = {"__metadata__": {"whisperdec": entry}}, bytearray()
    for name, (dtype, shape, data) in tensors.items():
        offsets = len(body), len(body) + len(data)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        body += data
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    (tmp_path / "v1").write_bytes(struct.pack("<Q", len(text)) + text + body)

    read = {
        name: t for part in Checkpoint.open(tmp_path / "v1").parts() for name, t in part.items()
    }
    codes, ramp = torch.tensor([*range(16), *range(15, -1, -1)]), torch.arange(-16, 16)
    for name, first, second in (
        ("embeddings", ramp * 0.5, ramp * 2),
        ("logits.weight", ramp * 0.5, ramp * 2),
        ("encoder.0.up.weight", (codes - 8) * 0.5, (codes - 8) * -2),
        ("decoder.0.down.weight", codes * 0.5 - 3, codes * 2 + 1),
    ):
        assert (read[name].view(-1, 64) == torch.cat([first, second])).all(), name
    assert (read["decoder.0.cross_kv.weight"] == 0.25).all()
    assert whisperdec.load(tmp_path / "v1").tokenizer.encode(" Hello, world") == [2425, 11, 1002]


def test_fitted_scales_beat_the_range_of_a_block():
    x = torch.randn(4096, 32, generator=torch.Generator().manual_seed(0))
    least, most = x.aminmax(dim=1, keepdim=True)
    step = (most - least) / 15
    plain = ((x - least) / step).round() * step + least
    assert (quantize(x, "q4_1").dequantize() - x).square().sum() < 0.9 * (plain - x).square().sum()


@pytest.mark.parametrize("coding", ["int8", "q4_0", "q4_1"])
def test_blocks_with_no_spread_survive(coding):
    x = torch.tensor([0, 1e-12, 0.5, -3, 60000])[:, None].repeat(1, 32)
    assert torch.allclose(quantize(x, coding).dequantize(), x, rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize("size", [0, 5, 100, 1_000_000, -1])
def test_a_truncated_file_is_refused(converted, tmp_path, size):
    (tmp_path / "cut").write_bytes(converted("q4_0").read_bytes()[:size])
    assert "damaged" in refusal(tmp_path / "cut")


def test_foreign_files_are_refused():
    assert "name the folder" in refusal(hub.locate("tiny") / "model.safetensors")
    assert "not a checkpoint" in refusal(SAMPLES / "train.wav")
    assert "unknown model" in refusal("no/such.safetensors")


def test_a_newer_file_is_refused_whatever_else_has_changed(altered):
    assert "upgrade whisperdec" in refusal(altered({}, version=2, config=None))


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        ({f"{FC1}.scales": None}, "lacks"),
        ({"decoder.layer_norm.bias": None}, "lacks"),
        ({"vocab.json": None}, "no vocabulary"),
        ({f"{FC1}.minimums": torch.zeros(1536, 1).half()}, "damaged"),
        ({f"{FC1}.codes": torch.zeros(1536, 12, 16, dtype=torch.int8)}, "damaged"),
        (quantize(torch.ones(1536, 352), "q4_1").named(FC1), "shape"),
        ({"decoder.layer_norm.bias": torch.zeros(384, dtype=torch.int8)}, "int8"),
    ],
)
def test_tensors_that_do_not_fit_are_refused(altered, tensors, cause):
    assert cause in refusal(altered(tensors))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"d_model": 512}, "shape"),
        ({"encoder_layers": 5}, "lacks"),
        ({"d_model": "384"}, "damaged"),
    ],
)
def test_settings_that_do_not_fit_are_refused(altered, model, change, cause):
    assert cause in refusal(altered({}, config=model.config.to_hub() | change))


def test_inputs_are_never_overwritten(converted, tmp_path):
    (tmp_path / "link").symlink_to(converted("q4_0"))
    shutil.copyfile(hub.locate("tiny") / "config.json", tmp_path / "config.json")
    shutil.copyfile(converted("q4_0"), tmp_path / "model.safetensors")
    for source, output in (
        (converted("q4_0"), "link"),
        (tmp_path, "model.safetensors"),
        (tmp_path, "config.json"),
    ):
        with pytest.raises(OptionError, match="is an input"):
            whisperdec.convert(source, tmp_path / output)


def test_a_failure_leaves_the_old_output(altered, tmp_path):
    source = altered({"encoder.conv1.bias": torch.full((384,), 1e6)})
    (tmp_path / "old").write_text("old")
    with pytest.raises(ModelError, match="not finite"):
        whisperdec.convert(source, tmp_path / "old", precision="float16")
    assert (tmp_path / "old").read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"altered", "old"}


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the size of files")
def test_a_write_that_stops_halfway_leaves_nothing(tmp_path):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            whisperdec.convert("tiny", tmp_path / "out", precision="float16")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("output", "status"), [("file/out", 1), ("file/a/b", 1), (".", 2), ("a/", 2)]
)
def test_a_bad_output_fails_before_the_work(run, tmp_path, monkeypatch, output, status):
    monkeypatch.delattr(converting, "Checkpoint")
    (tmp_path / "file").touch()
    code, _, err = run("convert", "tiny", "-o", output)
    assert (code, len(err.splitlines())) == (status, 1)
    assert output in err


def test_an_unknown_precision(tmp_path):
    with pytest.raises(OptionError, match="q4_1"):
        whisperdec.convert("tiny", tmp_path / "out", precision="q5")
