"""From a window's tokens to words, and from timed words to segments."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from statistics import fmean

from whisperdec.audio.windows import Window
from whisperdec.timing.words import Spoken
from whisperdec.tokenizer import Tokenizer
from whisperdec.transcript import SEGMENT_PAUSE, Segment
from whisperdec.wordbreak import ends_sentence


def into_words(
    tokens: Sequence[int], logprobs: Sequence[float], tokenizer: Tokenizer, language: str
) -> list[Spoken]:
    """Group tokens into words. A timestamp stays with the word that it opens or closes."""
    places = [place for place, token in enumerate(tokens) if token < tokenizer.special.eot]
    words, remaining, start = [], iter(places), 0
    for text, count in tokenizer.split_words([tokens[place] for place in places], language):
        own = list(islice(remaining, count))
        end = own[-1] + 1
        end += end < len(tokens) and tokens[end] >= tokenizer.special.first_timestamp
        sounded = [_is_sounded(tokenizer.token_bytes(tokens[place])) for place in own]
        sounded[0] |= not any(sounded)
        probability = fmean(math.exp(logprobs[place]) for place in own)
        words.append(Spoken(text, tuple(tokens[start:end]), tuple(sounded), probability))
        start = end
    return words


def into_phrases(
    words: Sequence[Spoken], first_timestamp: int, pause: float = SEGMENT_PAUSE
) -> list[list[Spoken]]:
    """Break where the model closed a segment, and at pauses longer than `pause`.

    Text with no timestamps breaks after its sentences instead.
    """
    timed = any(max(word.tokens) >= first_timestamp for word in words)
    phrases: list[list[Spoken]] = []
    for word in words:
        last = phrases[-1][-1] if phrases else None
        closed = last and (
            last.tokens[-1] >= first_timestamp if timed else ends_sentence(last.text)
        )
        if not last or closed or word.start - last.end > pause:
            phrases.append([])
        phrases[-1].append(word)
    return phrases


def into_segment(phrase: Sequence[Spoken], window: Window, template: Segment) -> Segment:
    """Put a phrase on the recording's clock. It takes all else from `template`."""
    words = tuple(word.on_clock(window) for word in phrase)
    return replace(
        template,
        start=words[0].start,
        end=words[-1].end,
        text="".join(word.word for word in words),
        tokens=tuple(token for word in phrase for token in word.tokens),
        words=words,
    )


def _is_sounded(token: bytes) -> bool:
    text = token.decode(errors="ignore")
    return not text or any(map(str.isalnum, text))
