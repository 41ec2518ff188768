"""The int8 kernels against exact integer arithmetic and against the torch back end."""

import os
import platform
import subprocess
import sys
from dataclasses import dataclass

import llvmlite.binding as llvm
import numba
import numpy as np
import pytest
import torch
from speech import SAMPLES

from whisperdec.model.backend import AudioMask, Slots, TorchBackend
from whisperdec.model.int8 import backend, kernels, products, simd
from whisperdec.model.int8.products import GROUP, OFFSET, PANEL, Panels
from whisperdec.model.loading import choose_precision

CPU = torch.device("cpu")
INT8, FLOAT = backend.Int8Backend(), TorchBackend(CPU, torch.float32)
pytestmark = pytest.mark.skipif(
    choose_precision(None, CPU) != "int8", reason=f"no AVX2 on {platform.machine()}"
)


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def layers(weight, norm=False):
    outputs, inputs = weight.shape
    weights = {"l.weight": weight, "l.bias": torch.randn(outputs) / 10}
    if norm:
        weights |= {"l.gain": torch.rand(inputs) + 0.5, "l.shift": torch.randn(inputs) / 10}
    quantized = backend.quantize_layer("l", weight, weights["l.bias"])
    return INT8.layer(weights | quantized, "l"), FLOAT.layer(weights, "l")


def error(got, wanted):
    return float((got - wanted).norm() / wanted.norm())


@dataclass(frozen=True)
class SpelledOutVnni(products.Vnni):
    """vpdpbusd as Intel defines it, so that its tiling is tested on CPUs without it too."""

    def add_products(self, sums, unsigned, signed):
        each = unsigned.convert("zext", simd.INT32) * signed.convert("sext", simd.INT32)
        return sums + simd.total(each.take(range(k, each.lanes, 4)) for k in range(4))


def multiplier(isa):
    @simd.traced
    def product(rows, panels, bias, out) -> None:
        products.Product(isa, GROUP, rows, panels, bias, out).compute()

    return numba.njit(lambda rows, panels, bias, out: product(rows, panels, bias, out))


def operands():
    """Random rows and columns, and the kinds that come closest to overflowing 16 bits."""
    x, weight = torch.randn(21, 3 * GROUP), torch.randn(GROUP, 3 * GROUP)
    for matrix in (x, weight):
        matrix[0], matrix[1], matrix[2], matrix[3] = 1, -1, 0, 1e-30
        matrix[4] = torch.arange(3 * GROUP) % GROUP < 2
        matrix[5] = torch.arange(3 * GROUP) % GROUP < 12
    x[6:9] = weight[6:9]
    layer, _ = layers(weight)
    quantized = numba.njit(lambda *arguments: kernels.quantized(*arguments))
    return (
        quantized(backend._board(), x.numpy(), layer),
        Panels(layer.codes, layer.scales),
        layer.bias,
    )


@pytest.mark.parametrize(
    "isa", {products.Avx2(), SpelledOutVnni(), products.host_instructions()}, ids=repr
)
def test_products_are_exact(isa):
    rows, panels, bias = operands()
    out = np.empty((21, GROUP), np.float32)
    multiplier(isa)(rows, panels, bias, out)

    codes = panels.codes.reshape(-1, 3, GROUP // 4, PANEL, 4).astype(np.int64) - OFFSET
    sums = np.einsum("grkf,pgkcf->rgpc", rows.codes.reshape(3, 21, -1, 4).astype(np.int64), codes)
    wanted = np.einsum("rgpc,gr,pgc->rpc", sums, rows.scales, panels.scales).reshape(out.shape)
    np.testing.assert_allclose(out, wanted + bias, rtol=1e-5, atol=1e-5)


def test_the_vnni_product_compiles_for_a_cpu_that_has_it(monkeypatch):
    modules = []

    def intercept(_library, module):
        modules.append(str(module))
        raise InterruptedError  # This CPU may be unable to go on.

    arguments = *operands(), np.empty((21, GROUP), np.float32)
    monkeypatch.setattr(numba.core.codegen.CPUCodeLibrary, "add_ir_module", intercept)
    with pytest.raises(InterruptedError):
        multiplier(products.Vnni())(*arguments)
    machine = llvm.Target.from_default_triple().create_target_machine(cpu="cascadelake")
    assembly = machine.emit_assembly(llvm.parse_assembly(modules[0]))
    assert any("vpdpbusd" in line and "zmm" in line for line in assembly.splitlines())


def test_the_run_that_compiles_the_kernels_gives_what_later_ones_do(tmp_path):
    call = [sys.executable, "-m", "whisperdec", "transcribe", "-m", "tiny", "-f", "json"]
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first = subprocess.check_output([*call, SAMPLES / "train.wav"], env=env)
    assert any(tmp_path.rglob("*.nbc"))
    assert subprocess.check_output([*call, SAMPLES / "train.wav"], env=env) == first


@pytest.mark.parametrize("rows", [1, 2, 7, 97, 200])
def test_linear_layers_and_the_mlp(rows):
    x = torch.randn(1, rows, 384)
    up, down = layers(torch.randn(512, 384) / 20, norm=True), layers(torch.randn(384, 512) / 20)
    assert error(INT8.linear(x, up[0]), FLOAT.linear(x, up[1])) < 0.03
    assert error(INT8.mlp(x, up[0], down[0]) - x, FLOAT.mlp(x, up[1], down[1]) - x) < 0.04


@pytest.mark.parametrize("frames", [2, 14, 202])
def test_the_convolutions(frames):
    x, weight, bias = torch.randn(frames, 240), torch.randn(384, 240) / 15, torch.randn(384)
    kept = torch.tensor([0, frames // 4, frames // 2 - 1, frames // 2 - 1])
    pairs = zip((INT8, FLOAT), layers(torch.randn(384, 3 * 384) / 20), strict=True)
    assert error(*(ops.convolve(x, weight, bias, layer, kept) for ops, layer in pairs)) < 0.03


def test_a_rows_result_does_not_depend_on_the_others():
    x, (layer, _) = torch.randn(1, 9, 128), layers(torch.randn(128, 128), norm=True)
    assert torch.equal(INT8.linear(x, layer)[:, 8:], INT8.linear(x[:, 8:], layer))


@pytest.mark.parametrize("tokens", [1, 53])
def test_attention_to_memories_of_different_lengths(tokens):
    lengths = torch.tensor([300, 1, 128])
    bias = torch.rand(3, 384).masked_fill(torch.arange(384) >= lengths[:, None], -torch.inf)
    heard = [torch.randn(1, length, 256) + 0.5 for length in lengths]
    queries, results = torch.randn(3, tokens, 128), []
    for ops in (INT8, FLOAT):
        cross_cache = ops.new_cross_cache(3, 2, 384)
        for slot, frames in enumerate(heard):
            ops.store_cross(cross_cache, slot, frames)
        results.append(
            ops.attend(queries, cross_cache, AudioMask(lengths, bias), Slots.of([2, 0, 1], CPU))
        )
        keys = ops.keys(cross_cache, 0, 300)[1]
        assert error(keys - keys[0], heard[0][0, :, 64:128] - heard[0][0, 0, 64:128]) < 0.02
    assert error(*results) < 0.03


def test_attention_to_the_past():
    prompt, step, results = torch.randn(2, 5, 384), torch.randn(2, 1, 384), []
    for ops in (INT8, FLOAT):
        self_cache, rows = ops.new_self_cache(4, 2), Slots.of([3, 1], CPU)
        first = ops.attend_causal(prompt, self_cache, torch.tensor([0, 0]), rows)
        results.append(
            torch.cat([first, ops.attend_causal(step, self_cache, torch.tensor([5, 2]), rows)], 1)
        )
    assert error(*results) < 1e-3
