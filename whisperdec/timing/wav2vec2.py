"""A Hugging Face wav2vec2 checkpoint in torchaudio's network, which hears letters in frames."""

import json
import math
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from whisperdec.audio.detector import Floats
from whisperdec.audio.source import SAMPLE_RATE
from whisperdec.errors import ModelError
from whisperdec.model import hub
from whisperdec.model.checkpoint import read_tensors, reading
from whisperdec.timing.alphabet import Alphabet
from whisperdec.timing.voice import FRAME_SAMPLES

ENGLISH = "facebook/wav2vec2-base-960h"

_FROM_HUB = {
    "wav2vec2.feature_extractor.": "feature_extractor.",
    "wav2vec2.feature_projection.": "encoder.feature_projection.",
    "wav2vec2.encoder.": "encoder.transformer.",
    "lm_head.": "aux.",
}
_DROPOUTS = "projection_dropout", "attention_dropout", "ff_interm_dropout", "dropout", "layer_drop"
_VARIANCE_FLOOR = 1e-7


def import_torchaudio() -> ModuleType:
    """Only on demand, since everything else works without it."""
    try:
        import torchaudio
    except (ImportError, OSError, RuntimeError) as error:  # the last two: built for another torch
        raise ModelError(
            "the ctc aligner needs a torchaudio built for this torch: install both from the same "
            "index, as with pip install --force-reinstall torch torchaudio"
        ) from error
    module: ModuleType = torchaudio
    return module


class Wav2Vec2:
    def __init__(self, name: str | Path, device: torch.device) -> None:
        import_torchaudio()  # before anything is downloaded
        with reading(name):
            folder = hub.locate(name, sizes={})
            files = hub.weight_files(folder)
            config = _settings(folder / "config.json")
            if not (files and _is_supported(config) and (folder / "vocab.json").is_file()):
                raise ModelError(
                    f"{name} is not a Wav2Vec2ForCTC checkpoint with a vocab.json, "
                    "20 ms frames and no adapters"
                )
            preprocessing = _settings(folder / "preprocessor_config.json")
            if preprocessing.get("sampling_rate", SAMPLE_RATE) != SAMPLE_RATE:
                raise ModelError(f"{name} does not take audio at {SAMPLE_RATE} Hz")
            ids = _settings(folder / "vocab.json")
            ids = {letter: id for letter, id in ids.items() if id < config["vocab_size"]}
            self.alphabet = Alphabet(ids, blank=config["pad_token_id"])
            self._network = _build(config, files).to(device, torch.float32).eval()
        self._normalize = preprocessing.get("do_normalize", True)
        self._overhang = _receptive_field(config) - FRAME_SAMPLES
        self._device = device

    @torch.inference_mode()
    def __call__(self, samples: Floats) -> Tensor:
        """Log-probabilities [frames, letters], on the CPU and on Whisper's grid of frames."""
        audio = torch.from_numpy(samples).to(self._device)
        if self._normalize:
            audio = functional.layer_norm(audio, audio.shape, eps=_VARIANCE_FLOOR)
        padding = self._overhang + -len(audio) % FRAME_SAMPLES
        logits: Tensor = self._network(functional.pad(audio, (0, padding))[None])[0]
        return logits[0].log_softmax(dim=1).cpu()


def _settings(file: Path) -> dict[str, Any]:
    return dict(json.loads(file.read_bytes())) if file.is_file() else {}


def _is_supported(config: dict[str, Any]) -> bool:
    return (
        config.get("model_type") == "wav2vec2"
        and math.prod(config["conv_stride"]) == FRAME_SAMPLES
        and not (config.get("add_adapter") or config.get("adapter_attn_dim"))
    )


def _receptive_field(config: dict[str, Any]) -> int:
    samples = 1
    for kernel, stride in zip(
        config["conv_kernel"][::-1], config["conv_stride"][::-1], strict=True
    ):
        samples = (samples - 1) * stride + kernel
    return samples


def _build(config: dict[str, Any], files: list[Path]) -> torch.nn.Module:
    convolutions = zip(
        config["conv_dim"], config["conv_kernel"], config["conv_stride"], strict=True
    )
    # On the meta device, initialising takes no time and draws no random numbers.
    with torch.device("meta"):
        network: torch.nn.Module = import_torchaudio().models.wav2vec2_model(
            extractor_mode=f"{config['feat_extract_norm']}_norm",
            extractor_conv_layer_config=list(convolutions),
            extractor_conv_bias=config["conv_bias"],
            encoder_embed_dim=config["hidden_size"],
            encoder_pos_conv_kernel=config["num_conv_pos_embeddings"],
            encoder_pos_conv_groups=config["num_conv_pos_embedding_groups"],
            encoder_num_layers=config["num_hidden_layers"],
            encoder_num_heads=config["num_attention_heads"],
            encoder_ff_interm_features=config["intermediate_size"],
            encoder_layer_norm_first=config["do_stable_layer_norm"],
            aux_num_out=config["vocab_size"],
            **{f"encoder_{name}": 0.0 for name in _DROPOUTS},
        )
    weights = {
        ours + name.removeprefix(theirs): tensor
        for file in files
        for name, tensor in read_tensors(file).items()
        for theirs, ours in _FROM_HUB.items()
        if name.startswith(theirs)
    }
    if missing := network.load_state_dict(weights, strict=False, assign=True).missing_keys:
        raise KeyError(missing[0])
    return network
