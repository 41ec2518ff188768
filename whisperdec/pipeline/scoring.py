"""How likely the model finds a given text, for a recording of any length."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from whisperdec.audio.windows import Window
from whisperdec.decoding.slot import Slot
from whisperdec.pipeline.evidence import Detected, detected
from whisperdec.pipeline.forcing import MOST_TOKENS
from whisperdec.pipeline.hearing import Hearing
from whisperdec.pipeline.prompting import Prompter
from whisperdec.score import ScoredToken
from whisperdec.timing.matching import bare, match
from whisperdec.transcript import Transcript
from whisperdec.wordbreak import split_words


@torch.inference_mode()
def scored_tokens(
    text: str, heard: Transcript, windows: Iterator[Window], slot: Slot, prompter: Prompter
) -> list[ScoredToken]:
    """Each window reads its share of the text and then end-of-text, so that omissions count too."""
    language, tokenizer = heard.language or prompter.languages[0], prompter.tokenizer
    words = split_words(" " + " ".join(text.split()), language)
    prompt = prompter.prompt(language, timed=False)
    times, taken, scored = _times(words, heard), 0, []
    for window in windows:
        upto = bisect_right(times, window.end) if window.end < heard.duration else len(words)
        tokens, taken = tokenizer.encode("".join(words[taken:upto])), upto
        if not tokens and detected(window) < Detected.SPEECH:
            continue
        Hearing(window, slot, prompter)
        tokens.append(tokenizer.special.eot)
        # Far more than can be said in a window still gets a score, a part at a time.
        for start in range(0, len(tokens), MOST_TOKENS):
            part = tokens[start : start + MOST_TOKENS]
            own = slot.logprobs(prompt, part, among=tokenizer.special.eot + 1)
            scored += [(token, logprob, window) for token, logprob in zip(part, own, strict=True)]
    stream = tokenizer.stream()
    return [ScoredToken(t, stream.push(t), logprob, w.start, w.end) for t, logprob, w in scored]


def _times(words: Sequence[str], heard: Transcript) -> list[float]:
    """Roughly when each word is said. Those that match nothing are spread between those that do."""
    theirs = [word for segment in heard.segments for word in segment.words]
    if not theirs:
        return [heard.duration * index / len(words) for index in range(len(words))]
    matches = match(list(map(bare, words)), [bare(word.word) for word in theirs])
    pins = {-1: -1, **{m.word: m.heard for m in matches}, len(words): len(theirs)}
    places = np.interp(range(len(words)), list(pins), list(pins.values())).round()
    near = (theirs[int(place)] for place in places.clip(0, len(theirs) - 1))
    return [(word.start + word.end) / 2 for word in near]
