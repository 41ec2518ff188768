"""Deciding which lines of a script may have been spoken, and among which heard words."""

from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise

from whisperdec.records import SEGMENT_PAUSE, Word
from whisperdec.timing.matching import Match, bare, match, size

LIKELY_SHARE = 0.4
"""The share of a line's letters that must match to place it. Fewer can match by chance."""
SOLID_SIZE = 24
"""Matches of this size in a row are no accident, even far from the rest of their line."""
STRAY_WORDS = 4
"""Extra heard words that cut matches off from the rest of their line."""
MISHEARD_RATIO, MISHEARD_SLACK = 2, 12
"""How far the sizes of a text and of what it was taken for can differ, as "7" and "seven" do."""


@dataclass(frozen=True)
class Placement:
    homes: dict[int, int]
    """For each word of the lines that found a place, the heard word at which it lies."""
    unclaimed: set[int]
    """The heard words that the script leaves out."""


class Placer:
    """Places a script among heard words. Both kinds of word are identified by their index."""

    def __init__(self, lines: Sequence[Sequence[str]], heard: Sequence[Word]) -> None:
        ours = [[bare(word) for word in line] for line in lines]
        theirs = [bare(word.word) for word in heard]
        script = [word for line in ours for word in line]
        self._heard = heard
        self._line_of = dict(enumerate(number for number, line in enumerate(lines) for _ in line))
        self._sizes = [size(word) or 1 for word in script]
        self._heard_sizes = [size(word) or 1 for word in theirs]
        self._matches: dict[int, list[Match]] = {}
        self.shares = {number: 0.0 for number, line in enumerate(ours) if any(line)}
        """For each line that has something to say, how much of it was heard."""
        for line, found in groupby(match(script, theirs), key=lambda m: self._line_of[m.word]):
            if line in self.shares:
                matches = _without_strays(list(found))
                self.shares[line] = _total(matches) / size("".join(ours[line]))
                if self.shares[line] >= LIKELY_SHARE:
                    self._matches[line] = matches

    def place(self, lines: Container[int]) -> Placement:
        """Place those of `lines` that match, or for which there is speech that nothing matches."""
        matches = [m for line, found in self._matches.items() if line in lines for m in found]
        homes, unclaimed = {m.word: m.heard for m in matches}, set[int]()
        ends = Match(-1, -1, 0), Match(len(self._sizes), len(self._heard), 0)
        for left, right in pairwise([ends[0], *matches, ends[1]]):
            words = [w for w in range(left.word + 1, right.word) if self._line_of[w] in lines]
            free = set(range(left.heard + 1, right.heard))
            for group, claimed, fallback in self._claims(words, left, right):
                homes |= self._spread(group, claimed or [fallback])
                free -= set(claimed)
            unclaimed |= free
        return Placement(homes, unclaimed)

    def _claims(
        self, words: list[int], left: Match, right: Match
    ) -> Iterator[tuple[list[int], Sequence[int], int]]:
        """Groups of the words between two matches: their heard words, and a home if none."""
        if not words:
            return
        heard = range(left.heard + 1, right.heard)
        lines = self._line_of.get(left.word), self._line_of.get(right.word)
        tail, head = ([w for w in words if self._line_of[w] == line] for line in lines)
        if lines[0] is not None and lines[0] == lines[1]:
            fits = self._could_be(words, heard)
            yield words, heard if fits else self._beside(left.heard, heard, words), left.heard
            return
        after = self._beside(left.heard, heard, tail)
        before = self._beside(right.heard, heard[len(after) :][::-1], head)[::-1]
        yield tail, after, left.heard
        yield head, before, right.heard
        whole_lines = words[len(tail) : len(words) - len(head)]
        rest = heard[len(after) : len(heard) - len(before)]
        if whole_lines and self._could_be(whole_lines, rest):
            yield whole_lines, rest, left.heard

    def _beside(self, start: int, heard: range, words: Iterable[int]) -> range:
        """As many of `heard` as `words` are long, going out from `start` up to a long pause."""
        wanted = sum(self._sizes[word] for word in words)
        if not wanted:
            return heard[:0]
        for count, (last, other) in enumerate(pairwise([start, *heard])):
            first, second = (self._heard[index] for index in sorted((last, other)))
            enough = count and wanted <= self._heard_sizes[other] / 2
            if enough or second.start - first.end > SEGMENT_PAUSE:
                return heard[:count]
            wanted -= self._heard_sizes[other]
        return heard

    def _could_be(self, words: Iterable[int], heard: Iterable[int]) -> bool:
        sizes = sum(self._sizes[w] for w in words), sum(self._heard_sizes[h] for h in heard)
        return min(sizes) > 0 and max(sizes) <= MISHEARD_RATIO * min(sizes) + MISHEARD_SLACK

    def _spread(self, words: Sequence[int], heard: Sequence[int]) -> dict[int, int]:
        """Lay words over heard words, in proportion to their sizes."""
        ours = [0, *accumulate(self._sizes[word] for word in words)]
        theirs = list(accumulate(self._heard_sizes[other] for other in heard)) if words else []
        return {
            word: heard[bisect_right(theirs, (start + end) / 2 / ours[-1] * theirs[-1])]
            for word, (start, end) in zip(words, pairwise(ours), strict=True)
        }


def _without_strays(matches: Sequence[Match]) -> list[Match]:
    """A line's matches, less those that wandered into speech which the script leaves out."""
    clusters = [[matches[0]]]
    for last, this in pairwise(matches):
        if (this.heard - last.heard) - (this.word - last.word) >= STRAY_WORDS:
            clusters.append([])
        clusters[-1].append(this)
    best = max(clusters, key=_total)
    return [m for c in clusters if c is best or _total(c) >= SOLID_SIZE for m in c]


def _total(matches: Iterable[Match]) -> int:
    return sum(m.size for m in matches)
