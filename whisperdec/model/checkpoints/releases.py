"""Telling OpenAI's own weights from fine-tunes of the same shape."""

import hashlib
from collections.abc import Mapping

from torch import Tensor

from whisperdec.model.checkpoints.blocks import BLOCK, Blocks

_FINGERPRINTS: dict[str, tuple[str, ...]] = {
    # As published, and then converted to int8, q4_0 and q4_1.
    "tiny": ("019d4df8f2670638", "7bd74934ddc4d0c7", "4336f0da28aabe36", "25c27d777f2cfee7"),
    "tiny.en": ("0edf3aae9f18bb44", "8e5f23c55e7ede08", "7debec87ce1dc648", "df0e0ce5ec69d3a9"),
    "base": ("321ae73be3780877", "4874c062e421ba03", "2b310fa674fd56ab", "087d4a7a17a1409d"),
    "base.en": ("9f3da2d597450735", "9fb5274d06cdff48", "c9ca7fe288ab9e58", "bd952c7fa0c486c5"),
    "small": ("682cdfc1fac5b345", "e52ba540c98d1446", "07c8e74f5b1ad1c0", "66e72f4ba1b17091"),
    "small.en": ("1bf3f7b2e495969f", "3ef24e7aac8a1492", "2dcb405632595e13", "1c92f4588d49599f"),
    "turbo": ("b7ff5066e74becab", "d70293b24509e26e", "acb98694fdd2b87a", "39f439fabd7ef4e8"),
}


def release_of(tensors: Mapping[str, Tensor | Blocks]) -> str | None:
    """The size's name, if these are its published weights and it is one that we have measured."""
    own = fingerprint(tensors)
    return next((name for name, known in _FINGERPRINTS.items() if own in known), None)


def fingerprint(tensors: Mapping[str, Tensor | Blocks]) -> str:
    """A digest of the first values of every tensor, since training may leave most tensors alone.

    The weights were published in float16, so any copy that is at least as wide agrees in that.
    """
    digest = hashlib.sha256()
    for name in sorted(tensors):
        weights = tensors[name]
        if isinstance(weights, Blocks):
            digest.update(weights.codes[0, 0].numpy().tobytes())
        else:
            digest.update(weights.flatten()[:BLOCK].detach().half().numpy().tobytes())
    return digest.hexdigest()[:16]
