"""Choosing where cues and lines break, by dynamic programming over the cost of each break."""

from collections.abc import Callable, Sequence
from itertools import accumulate, groupby, pairwise

from whisperdec.layout import Layout
from whisperdec.subtitles.labels import prefix
from whisperdec.subtitles.phrasing import Break, break_between
from whisperdec.subtitles.pieces import Piece, columns

LONG_PAUSE = 1.5
"""A pause of this many seconds ends a cue."""

_BRIEF_CUE = 1.5  # seconds, below which a cue is better joined to a neighbour

# Costs, on the scale of `Break`. Fullness is squared, so that even shares cost least.
_FLASH_COST = 12  # of a cue with no duration; it falls to 0 at `_BRIEF_CUE`
_FULL_CUE_COST = 3
_FULL_LINE_COST = 20
_LINE_COST = 1e6  # So high that the fewest lines always win.


class Breaker:
    """Finds cues and their lines, as ranges of pieces.

    A cue's pieces share one label, for which its first line keeps room. As in `range`, a
    "stop" is the index after the last piece.
    """

    def __init__(self, pieces: Sequence[Piece], layout: Layout) -> None:
        self._pieces = pieces
        self._layout = layout
        self._indents = {label: columns(prefix(label)) for label in {p.label for p in pieces}}
        self._edges = [0, *accumulate(columns(piece.space + piece.text) for piece in pieces)]
        self._break_after = [*(break_between(*pair) for pair in pairwise(pieces)), Break.SENTENCE]
        self._line_stops = self._find_line_stops(layout.max_line_width)
        self._first_line_stops = {
            label: self._find_line_stops(layout.max_line_width - indent)
            for label, indent in self._indents.items()
        }

    def cues(self) -> list[range]:
        everything = range(len(self._pieces))
        if self._layout.cue_per_segment:
            runs = groupby(piece.segment for piece in self._pieces)
            edges = [0, *accumulate(len(list(run)) for _, run in runs)]
            return [range(*pair) for pair in pairwise(edges)]
        return _cheapest_cuts(everything, self._cue_stop, self._cue_cost)

    def lines(self, cue: range) -> list[range]:
        label = self._pieces[cue.start].label

        def furthest(first: int) -> int:
            stops = self._first_line_stops[label] if first == cue.start else self._line_stops
            return stops[first]

        def cost(first: int, stop: int) -> float:
            return self._line_cost(first, stop, self._indents[label] if first == cue.start else 0)

        return _cheapest_cuts(cue, furthest, cost)

    def _width(self, first: int, stop: int) -> int:
        return self._edges[stop] - self._edges[first] - len(self._pieces[first].space)

    def _find_line_stops(self, width: int) -> list[int]:
        """For each piece, where the longest line that opens with it stops."""
        count = len(self._pieces)
        words = self._layout.max_words_per_line or count
        stops, stop = [], 0
        for first in range(count):
            stop = max(stop, first + 1)
            most = min(first + words, count)
            while stop < most and self._width(first, stop + 1) <= width:
                stop += 1
            stops.append(stop)
        return stops

    def _cue_stop(self, first: int) -> int:
        """Where the longest cue that opens with this piece stops."""
        pieces, layout = self._pieces, self._layout
        label = pieces[first].label
        lines, line_stop = 1, self._first_line_stops[label][first]
        for index in range(first + 1, len(pieces)):
            if index == line_stop:
                lines, line_stop = lines + 1, self._line_stops[index]
            if (
                lines > layout.max_line_count
                or pieces[index].label != label
                or pieces[index].end - pieces[first].start > layout.max_cue_duration
                or pieces[index].start - pieces[index - 1].end >= LONG_PAUSE
            ):
                return index
        return len(pieces)

    def _cue_cost(self, first: int, stop: int) -> float:
        room = self._layout.max_line_width * self._layout.max_line_count
        seconds = self._pieces[stop - 1].end - self._pieces[first].start
        return (
            self._break_after[stop - 1]
            + _FULL_CUE_COST * (self._width(first, stop) / room) ** 2
            + _FLASH_COST * max(1 - seconds / _BRIEF_CUE, 0) ** 2
        )

    def _line_cost(self, first: int, stop: int, indent: int) -> float:
        fullness = (indent + self._width(first, stop)) / self._layout.max_line_width
        return _LINE_COST + self._break_after[stop - 1] + _FULL_LINE_COST * fullness**2


def _cheapest_cuts(
    whole: range, furthest: Callable[[int], int], cost: Callable[[int, int], float]
) -> list[range]:
    """Cut `whole` into the runs of least total cost, none going past `furthest` of its start.

    The layout bounds a run's length, so the work is linear in the length of `whole`.
    """
    best = {whole.stop: (0.0, whole.stop)}  # from a start: the least cost, and the first cut
    for first in reversed(whole):
        stops = range(first + 1, min(furthest(first), whole.stop) + 1)
        best[first] = min((cost(first, stop) + best[stop][0], stop) for stop in stops)

    runs, first = [], whole.start
    while first < whole.stop:
        runs.append(range(first, best[first][1]))
        first = runs[-1].stop
    return runs
