"""Checkpoints of the real shapes with random weights, made without a network."""

import json
from itertools import islice, product
from pathlib import Path
from string import ascii_lowercase
from typing import Any

from whisperdec.model.config import Config
from whisperdec.tokenizer import SpecialTokens
from whisperdec.tokenizer.bpe import spell

SHAPES = {
    "tiny": Config(384, 4, 4, 80, 51865),
    "turbo": Config(1280, 32, 4, 128, 51866),
    "large-v3": Config(1280, 32, 32, 128, 51866),
}


def write(config: Config, folder: Path) -> None:
    """For whisperdec and transformers in `folder`, and for CTranslate2 in its `ct2`."""
    from ctranslate2.converters.transformers import WhisperLoader
    from transformers import WhisperConfig, WhisperForConditionalGeneration

    special = SpecialTokens(config.vocab_size)
    stacks = {"encoder": config.encoder_layers, "decoder": config.decoder_layers}
    settings = {"d_model": config.width, "num_mel_bins": config.mel_bins}
    for stack, layers in stacks.items():
        settings[f"{stack}_layers"], settings[f"{stack}_ffn_dim"] = layers, 4 * config.width
        settings[f"{stack}_attention_heads"] = config.heads
    settings |= dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"], special.eot)
    settings |= {"vocab_size": config.vocab_size, "decoder_start_token_id": special.sot}
    model: Any = WhisperForConditionalGeneration(WhisperConfig.from_dict(settings))
    model.half().save_pretrained(folder)

    text = _text_tokens(special.eot)
    (folder / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(text)}))
    spec = WhisperLoader().get_model_spec(model)
    spec.register_vocabulary([*text, *map(special.spelling, range(special.eot, config.vocab_size))])
    spec.config.suppress_ids, spec.config.suppress_ids_begin = [], []
    spec.validate()
    spec.optimize("float16")
    (folder / "ct2").mkdir()
    spec.save(str(folder / "ct2"))


def _text_tokens(count: int) -> list[str]:
    """Every byte, and then made-up words."""
    every_byte = [sign for sign in map(chr, range(0x21, 0x144)) if sign.isprintable()]
    words = (spell(" " + "".join(letters)) for letters in product(ascii_lowercase, repeat=4))
    return [*every_byte, *islice(words, count - len(every_byte))]
