"""Rates on a GPU, with random weights and forced lengths so that no network is needed."""

import gc
import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import numpy as np
import torch
import typer

import whisperdec
from benchmarks import random_weights
from benchmarks.manifest import SAMPLES, read_manifest
from benchmarks.report import Row, table
from whisperdec.audio.mel import window_mel
from whisperdec.model.network import EncoderInput
from whisperdec.pipeline.inspection.generation import Encoded
from whisperdec.pipeline.window.encoder_cache import NO_CACHE
from whisperdec.tokenizer import SpecialTokens

WINDOW_SECONDS = 30
Runner = Callable[[torch.Tensor], list[list[int]]]
"""From mels [windows, bins, 3000] to each window's tokens."""


def compare(
    shape: Annotated[str, typer.Argument(help=", ".join(random_weights.SHAPES))] = "turbo",
    batch_sizes: str = "1,16,32,64",
    tokens: Annotated[int, typer.Option(help="Decoded in each window.")] = 120,
    rounds: int = 3,
    audio: Annotated[
        Path, typer.Option(help="A folder with a manifest, for end to end.")
    ] = SAMPLES,
    minutes: Annotated[float, typer.Option(help="Its files are repeated up to this.")] = 60,
    device: str = "cuda",
) -> None:
    """Print times real time: of the model alone beside the peers, then from files to subtitles."""
    config, sizes = random_weights.SHAPES[shape], list(map(int, batch_sizes.split(",")))
    noise = torch.randn(max(sizes), WINDOW_SECONDS * 16_000) / 10
    mels = torch.stack([window_mel(samples, config.mel_bins) for samples in noise])
    prompt = SpecialTokens(config.vocab_size).start_sequence("en", "transcribe")
    ours = {"whisperdec": False} | ({"whisperdec, cuda_graphs": True} if device != "cpu" else {})
    with TemporaryDirectory() as folder:
        random_weights.write(config, Path(folder))
        loaders = {name: partial(_whisperdec, cuda_graphs=graphs) for name, graphs in ours.items()}
        rows: list[Row] = []
        for name, load in (
            loaders | {"CTranslate2": _ctranslate2, "transformers": _transformers}
        ).items():
            run = load(folder, device, prompt, tokens)
            rates = {f"Batch {size}": _rate(run, mels[:size], tokens, rounds) for size in sizes}
            rows.append({"System": name, **rates})
            del run
            _release()
        print(table(rows), end="\n\n")
        rows = []
        for name, graphs in ours.items():
            model = whisperdec.load(folder, device=device, cuda_graphs=graphs)
            rows.append({"System": name, **_end_to_end(model, audio, minutes, tokens)})
            del model
            _release()
        print(table(rows))


def _rate(run: Runner, mels: torch.Tensor, tokens: int, rounds: int) -> str:
    if (lengths := set(map(len, run(mels)))) != {tokens}:
        raise RuntimeError(f"asked for {tokens} tokens a window, and got {lengths}")
    return f"{len(mels) * WINDOW_SECONDS / min(_seconds(run, mels) for _ in range(rounds)):.0f}"


def _end_to_end(model: whisperdec.Model, audio: Path, minutes: float, tokens: int) -> Row:
    recordings = read_manifest(audio)
    recordings *= math.ceil(60 * minutes / sum(recording.duration for recording in recordings))

    def subtitle(paths: list[Path]) -> list[str]:
        # Random text would fail every check, and each window would be tried again and again.
        results = model.transcribe_many(
            paths,
            language="en",
            words=True,
            ignore_eos=True,
            max_tokens=tokens,
            no_repeat_ngram_size=2,
            temperature_increment_on_fallback=0,
            compression_ratio_threshold=math.inf,
        )
        return [result.to_srt() for result in results]

    paths = [recording.path for recording in recordings]
    first, second = _seconds(subtitle, paths), _seconds(subtitle, paths)
    rate = sum(recording.duration for recording in recordings) / second
    return {
        "Files to subtitles": f"{rate:.0f}",
        "Added to the first run, s": f"{first - second:.1f}",
    }


def _whisperdec(
    folder: str, device: str, prompt: list[int], tokens: int, cuda_graphs: bool
) -> Runner:
    model = whisperdec.load(folder, device=device, cuda_graphs=cuda_graphs)

    @torch.inference_mode()
    def run(mels: torch.Tensor) -> Any:
        jobs = (partial(NO_CACHE.get, None, EncoderInput(mel)) for mel in mels.to(device))
        encoded = model.loop(whisperdec.Options(batch_size=len(mels))).results(jobs)
        features = [Encoded(each, model.config, WINDOW_SECONDS, 0.0) for each in encoded]
        return model.generate(
            features, prompt, ignore_eos=True, max_tokens=tokens, batch_size=len(mels)
        )

    return run


def _ctranslate2(folder: str, device: str, prompt: list[int], tokens: int) -> Runner:
    import ctranslate2

    kind, _, index = device.partition(":")
    precision = "int8" if kind == "cpu" else "float16"
    model = ctranslate2.models.Whisper(
        f"{folder}/ct2", kind, device_index=int(index or 0), compute_type=precision
    )

    def run(mels: torch.Tensor) -> list[list[int]]:
        features = ctranslate2.StorageView.from_array(np.ascontiguousarray(mels))
        # It decodes half of max_length. End-of-text comes just before the prompt's first token.
        results = model.generate(
            features, [prompt] * len(mels), beam_size=1, max_length=2 * tokens,
            suppress_tokens=[prompt[0] - 1],
        )  # fmt: skip
        return [result.sequences_ids[0] for result in results]

    return run


def _transformers(folder: str, device: str, prompt: list[int], tokens: int) -> Runner:
    from transformers import GenerationMixin, WhisperForConditionalGeneration

    dtype = torch.float32 if device == "cpu" else torch.float16
    model: Any = WhisperForConditionalGeneration.from_pretrained(folder, dtype=dtype)
    model.to(device)

    def run(mels: torch.Tensor) -> Any:
        # The plain loop, which spares it the long-form logic and the timestamp rules.
        return GenerationMixin.generate(
            model,
            mels.to(device, dtype),
            decoder_input_ids=torch.tensor([prompt] * len(mels), device=device),
            min_new_tokens=tokens,
            max_new_tokens=tokens,
        )[:, len(prompt) :].tolist()

    return run


def _seconds(function: Callable[[Any], object], argument: Any) -> float:
    """Each of the functions ends by reading its result back, so the device has finished."""
    start = time.perf_counter()
    function(argument)
    return time.perf_counter() - start


def _release() -> None:
    gc.collect()
    torch.cuda.empty_cache()


if __name__ == "__main__":
    typer.run(compare)
