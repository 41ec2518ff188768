"""How many tokens a second of speech takes in each language, and the limits that follow."""

from whisperdec.audio.windows import Window
from whisperdec.decoding.stopping import LOOP_TOKENS

USUAL_RATE = 6
_LANGUAGES_BY_RATE = {
    # English takes 3, and the rest are scaled by the tokens in translations of the same messages.
    # am, ba, bo, lo, sa, sd, ur and yo had no such text, and go with languages of like script.
    8: "be mg mk sq sr tk",
    10: "ba el fa kk mn tg ur yo",
    12: "ps sd ta th",
    15: "hi mr ne sa yi",
    18: "hy",
    27: "as bn kn pa si te",
    35: "am bo gu km lo ml",
    44: "ka my",
}
_RATES = {code: rate for rate, codes in _LANGUAGES_BY_RATE.items() for code in codes.split()}

WINDOW_TOKENS = 200
"""The text tokens that a window is sized for. With timestamps, they fill the default limit."""
LOOP_SECONDS = 2


def sized(window: Window, language: str | None) -> list[Window]:
    """The window, or parts of it whose text fits the token limit."""
    if window.speech_seconds * _rate(language) <= WINDOW_TOKENS:
        return [window]
    return [part for half in window.halves() for part in sized(half, language)]


def shortest_loop(language: str) -> int:
    """The fewest tokens that count as a loop.

    Where each letter takes several tokens, a word said three times is not yet one.
    """
    return max(LOOP_TOKENS, LOOP_SECONDS * _rate(language))


def _rate(language: str | None) -> int:
    return _RATES.get(language or "", USUAL_RATE)
