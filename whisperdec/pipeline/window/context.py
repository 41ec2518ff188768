"""The text before a window's own: the initial prompt, earlier windows and the prefix.

They share one budget, which leaves half of the decoder's positions for the window.
"""

from collections.abc import Iterable, Sequence

from whisperdec.errors import OptionError
from whisperdec.options import Options
from whisperdec.options.transcription import MAX_TOKENS
from whisperdec.tokenizer import Tokenizer

HOTTEST = 0.5
"""Text sampled above this temperature does not condition the next window."""
LONGEST_PREFIX = MAX_TOKENS // 2

History = tuple[int, ...] | None
"""Earlier windows' tokens, or None before the first."""


class Context:
    def __init__(self, tokenizer: Tokenizer, options: Options) -> None:
        self._options = options
        self._initial, prefix = (
            tokenizer.encode((text or "").strip(), leading_space=True)
            for text in (options.initial_prompt, options.prefix)
        )
        most = min(LONGEST_PREFIX, options.max_context, max(options.max_tokens - 2, 0))
        if len(prefix) > most:
            raise OptionError(f"prefix is {len(prefix)} tokens, and there is room for {most}")
        self.prefix = [tokenizer.special.timestamp(0), *prefix] if prefix else []
        # With no earlier text to take its place, the prompt serves every window.
        lasting = options.bundle.lasting_prompt and not options.conditions
        self._pinned = options.carry_initial_prompt or lasting

    @property
    def notices(self) -> list[str]:
        budget = self._budget(self.prefix)
        cut = len(self._initial) > budget
        return [f"only the last {budget} tokens of the initial prompt were used"] if cut else []

    def tokens(self, history: History, prefix: Sequence[int] = ()) -> list[int]:
        budget = self._budget(prefix)
        pinned = _last(self._initial if self._pinned else [], budget)
        return pinned + _last(self._earlier(history), budget - len(pinned))

    def after(self, history: History, tokens: Iterable[int], temperature: float) -> History:
        """The history once a window has given `tokens`."""
        if not self._options.conditions or temperature > HOTTEST:
            return ()
        return tuple(_last([*self._earlier(history), *tokens], self._options.max_context))

    def _earlier(self, history: History) -> Sequence[int]:
        return history if history is not None else [] if self._pinned else self._initial

    def _budget(self, prefix: Sequence[int]) -> int:
        return self._options.max_context - len(prefix[1:])


def _last(tokens: Sequence[int], count: int) -> list[int]:
    return list(tokens[max(len(tokens) - count, 0) :])
