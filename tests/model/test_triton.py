"""The Triton kernels against plain torch: on a GPU if there is one, or else in the interpreter."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from replays import replaying
from speech import clip

from whisperdec.audio.mel import window_mel
from whisperdec.model.backend import AudioMask, Slots, TorchBackend
from whisperdec.model.frame_reduction import FrameReduction
from whisperdec.model.network import EncoderInput
from whisperdec.model.pacing import ON_CPU
from whisperdec.model.replay import Eager

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
if DEVICE.type == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"
pytest.importorskip("triton")

from whisperdec.model.cuda.backend import TritonBackend  # noqa: E402

HEADS, WIDTH = 2, 128
TYPES = [torch.float32, torch.float16]


def random(*shape, dtype):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(*shape, generator=generator).to(DEVICE, dtype)


def both(dtype):
    return TorchBackend(DEVICE, dtype), TritonBackend(DEVICE, dtype)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("tokens", [1, 5, 19])
def test_attention_to_int8_memories_of_differing_lengths(dtype, tokens):
    lengths = torch.tensor([1, 200, 129], device=DEVICE)
    bias = random(3, 256, dtype=torch.float32)
    bias.masked_fill_(torch.arange(256, device=DEVICE) >= lengths[:, None], -torch.inf)
    results = []
    for ops in both(dtype):
        cross_cache = ops.new_cross_cache(3, HEADS, 256)
        for slot, length in enumerate(lengths.tolist()):
            ops.store_cross(cross_cache, slot, random(1, length, 2 * WIDTH, dtype=dtype))
        rows, queries = Slots.of([2, 0, 1], DEVICE), random(3, tokens, WIDTH, dtype=dtype)
        results.append(
            [
                ops.attend(queries, cross_cache, AudioMask(lengths, bias), rows),
                ops.keys(cross_cache, 1, 200),
            ]
        )
    torch.testing.assert_close(*results, atol=0.03, rtol=0)


@pytest.mark.parametrize("dtype", TYPES)
def test_causal_attention_from_differing_positions(dtype):
    results = []
    for ops in both(dtype):
        self_cache, rows = ops.new_self_cache(4, HEADS), Slots.of([3, 1], DEVICE)
        outputs = [
            ops.attend_causal(qkv, self_cache, torch.tensor(starts, device=DEVICE), rows)
            for starts, count in [([0, 0], 135), ([135, 2], 1), ([447, 3], 1)]
            for qkv in [random(2, count, 3 * WIDTH, dtype=dtype)]
        ]
        results.append([*outputs, self_cache])
    torch.testing.assert_close(*results, atol=3e-3, rtol=0)


@pytest.mark.skipif(DEVICE.type == "cuda", reason="test_cuda.py runs whole models")
def test_real_weights_give_the_same_words(exact_model):
    # The interpreter is slow, so the padding is folded.
    mel = window_mel(torch.from_numpy(clip("train")), 80)
    (folded,) = exact_model.network.encode_batch([EncoderInput(mel, 156, FrameReduction(30, 20))])
    features = replace(exact_model.encode(clip("train")), features=folded)
    twin = replaying(exact_model, TritonBackend, Eager, ON_CPU)
    wanted, got = (m.generate(features, language="en", max_tokens=3) for m in (exact_model, twin))
    assert got == wanted == " The next train"
    assert got.logprobs == pytest.approx(wanted.logprobs, abs=0.02)


COMPILE = """
import triton
from triton.backends.compiler import GPUTarget
from whisperdec.model.cuda.kernels import attend, store

for kind, quantised in ("*fp16", True), ("*bf16", False):
    types = dict.fromkeys(["slots", "starts", "bounds"], "*i64") | {"source": kind, "out": kind}
    floats = "*fp32" if quantised else "constexpr"
    types |= {"cache": "*i8" if quantised else kind, "scales": floats, "bias": floats}
    for kernel in store, attend:
        signature = {name: types.get(name, "i32") for name in kernel.arg_names}
        absent = {name: None for name, type in signature.items() if type == "constexpr"}
        source = triton.compiler.ASTSource(kernel, signature, absent)
        print(len(triton.compile(source, GPUTarget("cuda", 90, 32)).asm["cubin"]))
"""


def test_the_kernels_compile_for_an_h100(tmp_path):
    """The interpreter takes programs that the compiler would refuse."""
    env = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", COMPILE], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [int(size) > 0 for size in done.stdout.split()] == [True] * 4
