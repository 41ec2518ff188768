"""How likely the model finds a given text, for a recording of any length."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from whisperdec.audio.presence import Detected, detected
from whisperdec.audio.windows import Window
from whisperdec.decoding.loop import Loop
from whisperdec.decoding.passes import Logprobs
from whisperdec.decoding.request import Job, Work
from whisperdec.pipeline.alignment.forcing import MOST_TOKENS
from whisperdec.pipeline.recording.windowed import Windowed
from whisperdec.pipeline.window.prompting import without_all_caps
from whisperdec.score import Score, ScoredToken
from whisperdec.timing.matching import bare, match
from whisperdec.transcript import Transcript
from whisperdec.wordbreak import split_words


class _Scored(NamedTuple):
    start: float
    end: float
    language: str
    tokens: list[int]
    logprobs: list[float]


def score(
    text: str, windows: Iterable[Window], rough: Transcript | None, plan: Windowed, loop: Loop
) -> Score:
    """Score each window's share of the text and then end-of-text, so that omissions count too.

    The `rough` transcript shows where the words belong. A single window needs none.
    """
    given, tokenizer = " " + " ".join(text.split()), plan.prompter.tokenizer
    language = plan.prompter.language or (rough.language if rough else None)
    words = split_words(without_all_caps(given), language)
    times = _times(words, rough) if rough else [0.0] * len(words)

    def works() -> Iterator[Work[_Scored]]:
        taken = 0
        for window in windows:
            upto = bisect_right(times, window.end)
            tokens, taken = tokenizer.encode("".join(words[taken:upto])), upto
            if tokens or detected(window) == Detected.SPEECH:
                yield partial(_score, window, [*tokens, tokenizer.special.eot], language, plan)

    results = list(loop.results(works()))
    stream, shown, scored = tokenizer.stream(), iter(given), []
    for result in results:
        for token, logprob in zip(result.tokens, result.logprobs, strict=True):
            own = "".join(islice(shown, len(stream.push(token))))
            scored.append(ScoredToken(token, own, logprob, result.start, result.end))
    return Score(tuple(scored), results[0].language)


def _score(window: Window, tokens: list[int], language: str | None, plan: Windowed) -> Job[_Scored]:
    encoded = yield from plan.encode(window)
    language = language or (yield from encoded.probabilities()).language
    prompt, logprobs = plan.prompter.prompt(language, timed=False), []
    # Far more than can be said in a window still gets a score, a part at a time.
    for at in range(0, len(tokens), MOST_TOKENS):
        logprobs += yield Logprobs(prompt, tokens[at : at + MOST_TOKENS], plan.prompter.special.eot)
    return _Scored(window.start, window.end, language, tokens, logprobs)


def _times(words: Sequence[str], rough: Transcript) -> list[float]:
    """Roughly when each word is said. Those that match nothing are spread between those that do."""
    theirs = [word for segment in rough.segments for word in segment.words]
    if not theirs:
        return [rough.duration * index / len(words) for index in range(len(words))]
    matches = match(list(map(bare, words)), [bare(word.word) for word in theirs])
    pins = {-1: -1, **{m.word: m.heard for m in matches}, len(words): len(theirs)}
    places = np.interp(range(len(words)), list(pins), list(pins.values())).round()
    near = (theirs[int(place)] for place in places.clip(0, len(theirs) - 1))
    return [(word.start + word.end) / 2 for word in near]
