"""How far hypotheses are from their references. A score is None where it does not apply."""

from collections.abc import Iterable
from difflib import SequenceMatcher
from functools import cache
from statistics import fmean
from typing import Any, TypeAlias

import jiwer

from benchmarks.manifest import Recording, Timed
from benchmarks.systems import Hypothesis

SCORED_BY_CHARACTER = {"bn", "hi", "ja", "ta", "zh"}

Pairs: TypeAlias = list[tuple[Recording, Hypothesis]]


def error_rate(pairs: Pairs) -> float | None:
    """Edits per 100 reference words (or characters), pooled over the recordings with speech."""
    edits = length = 0
    for recording, hypothesis in pairs:
        if reference := units(recording.text, recording.language):
            heard = units(hypothesis.text, recording.language)
            counts = jiwer.process_words(" ".join(reference), " ".join(heard))
            edits += counts.substitutions + counts.deletions + counts.insertions
            length += len(reference)
    return 100 * edits / length if length else None


def language_accuracy(pairs: Pairs) -> float | None:
    """The percentage of the recordings with speech whose language was named rightly."""
    return _mean(100 * (h.language == r.language) for r, h in pairs if r.text)


def invented_words(pairs: Pairs) -> float | None:
    """Words given for recordings without speech. Not normalised: that would hide "[Music]"."""
    counts = [len(h.text.split()) for r, h in pairs if not r.text]
    return sum(counts) if counts else None


def seconds_outside_spans(pairs: Pairs) -> float | None:
    """How long segments are on screen while nobody speaks."""
    seconds = [
        sum(_outside(segment, r.spans) for segment in h.segments)
        for r, h in pairs
        if r.spans is not None
    ]
    return sum(seconds) if seconds else None


def word_boundary_error(pairs: Pairs) -> float | None:
    """Mean milliseconds between true and given starts and ends, over the words that match."""
    return _mean(
        1000 * (abs(true.start - given.start) + abs(true.end - given.end)) / 2
        for r, h in pairs
        for true, given in matched(r.words or [], h.words)
    )


def units(text: str, language: str) -> list[str]:
    words: list[str] = _normaliser(english=language == "en")(text).split()
    return list("".join(words)) if language in SCORED_BY_CHARACTER else words


@cache
def _normaliser(english: bool) -> Any:
    # This brings in torch, and the measured processes import this module with the command's.
    from whisper.normalizers import BasicTextNormalizer, EnglishTextNormalizer

    return EnglishTextNormalizer() if english else BasicTextNormalizer()


def _outside(segment: Timed, spans: list[tuple[float, float]]) -> float:
    inside = sum(max(0, min(segment.end, end) - max(segment.start, start)) for start, end in spans)
    return max(0, segment.end - segment.start - inside)


def matched(true: list[Timed], given: list[Timed]) -> list[tuple[Timed, Timed]]:
    matcher = SequenceMatcher(None, _spellings(true), _spellings(given), autojunk=False)
    blocks = matcher.get_matching_blocks()
    return [(true[i + k], given[j + k]) for i, j, size in blocks for k in range(size)]


def _spellings(words: list[Timed]) -> list[str]:
    return ["".join(filter(str.isalnum, word.text.casefold())) for word in words]


def _mean(values: Iterable[float]) -> float | None:
    values = list(values)
    return fmean(values) if values else None
