"""Byte-pair encoding, in the alphabet of the vocabulary files: one character a byte.

Working in that alphabet lets the parsed file serve as the merge table, so loading builds none.
"""

from collections.abc import Mapping
from heapq import heappop, heappush

# Visible Latin-1 characters stand for themselves; the other bytes count up from U+0100.
_INVISIBLE_BYTES = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_TO_ALPHABET = {byte: 0x100 + index for index, byte in enumerate(_INVISIBLE_BYTES)}
_FROM_ALPHABET = {character: byte for byte, character in _TO_ALPHABET.items()}


def spell(text: str) -> str:
    """The UTF-8 bytes of `text` as a vocabulary writes them."""
    return text.encode().decode("latin-1").translate(_TO_ALPHABET)


def unspell(spelling: str) -> bytes:
    return spelling.translate(_FROM_ALPHABET).encode("latin-1")


def merge(spelling: str, ids: Mapping[str, int]) -> list[int]:
    """Join neighbouring parts, lowest rank and then leftmost first, in O(n log n).

    Merge number i makes token 256 + i, so a token's id is also its rank.
    """
    if spelling in ids:
        return [ids[spelling]]

    # A doubly linked list of parts. Each is known by its offset, and ends where the next starts.
    size = len(spelling)
    following = list(range(1, size + 1))
    preceding = list(range(-1, size))
    alive = [True] * size
    pairs: list[tuple[int, int, int, int]] = []

    def offer(left: int, right: int) -> None:
        if left >= 0 and right < size:
            end = following[right]
            if (rank := ids.get(spelling[left:end])) is not None:
                heappush(pairs, (rank, left, right, end))

    for offset in range(1, size):
        offer(offset - 1, offset)
    while pairs:
        _, left, right, end = heappop(pairs)
        if not (alive[left] and alive[right] and following[right] == end):
            continue  # One of the two has merged since they were offered.
        alive[right] = False
        following[left], preceding[end] = end, left
        offer(preceding[left], left)
        offer(left, end)
    return [ids[spelling[start : following[start]]] for start in range(size) if alive[start]]
