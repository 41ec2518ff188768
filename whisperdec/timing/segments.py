"""From a window's tokens to words, and from timed words to segments."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, pairwise
from statistics import fmean

import numpy as np

from whisperdec.audio.windows import Window
from whisperdec.records import SEGMENT_PAUSE, Segment
from whisperdec.timing.words import TimedWord
from whisperdec.tokenizer import Tokenizer
from whisperdec.wordbreak import ends_sentence


def into_words(
    tokens: Sequence[int], logprobs: Sequence[float], tokenizer: Tokenizer, language: str
) -> list[TimedWord]:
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
        words.append(TimedWord(text, tuple(tokens[start:end]), tuple(sounded), probability))
        start = end
    return words


def in_place_of(
    old: Sequence[TimedWord],
    text: str,
    tokenizer: Tokenizer,
    language: str,
    logprobs: Sequence[float] | None = None,
) -> list[TimedWord]:
    """The words of `text`, to replace `old`: they take its time span and its timestamps.

    Without `logprobs` they take its probability too.
    """
    tokens, stamp = tokenizer.encode(text), tokenizer.special.first_timestamp
    usual = math.log(fmean(word.probability for word in old) or math.ulp(0))
    new = into_words(tokens, logprobs or [usual] * len(tokens), tokenizer, language)
    opening, closing = (
        tuple(t for t in ts if t >= stamp) for ts in (old[0].tokens[:-1], old[-1].tokens[-1:])
    )
    new[0] = replace(new[0], tokens=opening + new[0].tokens)
    new[-1] = replace(new[-1], tokens=new[-1].tokens + closing)
    spans = pairwise(np.linspace(old[0].start, old[-1].end, len(new) + 1).tolist())
    focus = fmean(word.focus for word in old)
    return [replace(w, start=a, end=b, focus=focus) for w, (a, b) in zip(new, spans, strict=True)]


def into_phrases(
    words: Sequence[TimedWord], first_timestamp: int, pause: float = SEGMENT_PAUSE
) -> list[list[TimedWord]]:
    """Split words into phrases where the model closed a segment, and at pauses over `pause`.

    Text with no timestamps breaks after its sentences instead.
    """
    timed = any(max(word.tokens) >= first_timestamp for word in words)
    phrases: list[list[TimedWord]] = []
    for word in words:
        last = phrases[-1][-1] if phrases else None
        closed = last and (
            last.tokens[-1] >= first_timestamp if timed else ends_sentence(last.text)
        )
        if not last or closed or word.start - last.end > pause:
            phrases.append([])
        phrases[-1].append(word)
    return phrases


def into_segment(phrase: Sequence[TimedWord], window: Window, template: Segment) -> Segment:
    """A segment for `phrase`, on the recording's clock, with other fields from `template`."""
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
