"""Byte-level BPE, special tokens and languages."""

from whisperdec.tokenizer.languages import LANGUAGES, language_code
from whisperdec.tokenizer.special import TIMESTAMP_STEP, SpecialTokens
from whisperdec.tokenizer.tokenizer import StreamDecoder, Tokenizer

__all__ = [
    "LANGUAGES",
    "TIMESTAMP_STEP",
    "SpecialTokens",
    "StreamDecoder",
    "Tokenizer",
    "language_code",
]
