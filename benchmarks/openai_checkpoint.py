"""A Hugging Face checkpoint in openai-whisper's format, so that both run the same weights."""

import json
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

# openai-whisper's dimensions, and their keys in config.json.
DIMENSIONS = {
    "n_mels": "num_mel_bins",
    "n_vocab": "vocab_size",
    "n_audio_ctx": "max_source_positions",
    "n_audio_state": "d_model",
    "n_audio_head": "encoder_attention_heads",
    "n_audio_layer": "encoder_layers",
    "n_text_ctx": "max_target_positions",
    "n_text_state": "d_model",
    "n_text_head": "decoder_attention_heads",
    "n_text_layer": "decoder_layers",
}

# Applied in order: a longer name comes before any that it contains.
RENAMES = (
    ("model.", ""),
    ("encoder.layer_norm", "encoder.ln_post"),
    ("decoder.layer_norm", "decoder.ln"),
    ("embed_positions.weight", "positional_embedding"),
    ("embed_tokens", "token_embedding"),
    ("layers", "blocks"),
    ("self_attn_layer_norm", "attn_ln"),
    ("encoder_attn_layer_norm", "cross_attn_ln"),
    ("final_layer_norm", "mlp_ln"),
    ("self_attn", "attn"),
    ("encoder_attn", "cross_attn"),
    ("q_proj", "query"),
    ("k_proj", "key"),
    ("v_proj", "value"),
    ("out_proj", "out"),
    ("fc1", "mlp.0"),
    ("fc2", "mlp.2"),
)


def write_pt(hub_id: str, path: Path) -> None:
    """Write the checkpoint `hub_id` as a file that `whisper.load_model` reads."""
    config = json.loads(Path(hf_hub_download(hub_id, "config.json")).read_bytes())
    weights = load_file(hf_hub_download(hub_id, "model.safetensors"))
    checkpoint = {
        "dims": {name: config[key] for name, key in DIMENSIONS.items()},
        "model_state_dict": {_openai_name(name): weight for name, weight in weights.items()},
    }
    torch.save(checkpoint, path)


def _openai_name(name: str) -> str:
    for old, new in RENAMES:
        name = name.replace(old, new)
    return name
