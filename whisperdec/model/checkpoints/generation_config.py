"""What a checkpoint's authors say about decoding it, in Hugging Face's generation_config.json.

A fine-tune inherits that file, so a value counts only if OpenAI's own checkpoints could not have
left it there. All of those say `return_timestamps: false` and force `<|notimestamps|>` or
`<|transcribe|>`, and their config.json forces English.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from whisperdec.errors import OptionError
from whisperdec.tokenizer import SpecialTokens, language_code


@dataclass(frozen=True)
class GenerationConfig:
    language: str | None = None
    translates: bool = False
    """Whether translation is the task that it was made for."""
    suppress_tokens: tuple[int, ...] | None = None
    """The text tokens that it must not write. None leaves them to us."""

    @classmethod
    def from_hub(cls, settings: Mapping[str, Any], special: SpecialTokens) -> Self:
        suppressed = settings.get("suppress_tokens")
        if suppressed is not None:
            suppressed = tuple(sorted({t for t in map(int, suppressed) if 0 <= t < special.eot}))
        if not special.multilingual:
            return cls(suppress_tokens=suppressed)
        forced = [token for _, token in settings.get("forced_decoder_ids") or ()]
        others = (code for code in special.languages[1:] if special.language_token(code) in forced)
        language = _named(settings.get("language"), special) or next(others, None)
        task = settings.get("task") or ("translate" if special.translate in forced else None)
        return cls(language, task == "translate", suppressed)

    def to_hub(self) -> dict[str, Any]:
        settings = {
            "language": self.language,
            "task": "translate" if self.translates else None,
            "suppress_tokens": self.suppress_tokens,
        }
        return {key: value for key, value in settings.items() if value is not None}


def _named(language: object, special: SpecialTokens) -> str | None:
    """The code for "de", "German" or "<|de|>". Some fine-tunes name one that has no token."""
    with suppress(OptionError):
        if (code := language_code(str(language).strip("<|>"))) in special.languages:
            return code
    return None
