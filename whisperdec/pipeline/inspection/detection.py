"""Detecting a recording's language without transcribing it."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice

from whisperdec.audio.presence import Detected, detected
from whisperdec.audio.windows import Window
from whisperdec.decoding.loop import Loop
from whisperdec.decoding.request import Job
from whisperdec.pipeline.recording.windowed import Windowed
from whisperdec.pipeline.window.language import with_language_sample

DECISIVE_LEAD, MOST_WINDOWS = 60.0, 20
"""Detection ends once one language is so many seconds of speech ahead, or after so many windows."""


def detect(windows: Iterator[Window], plan: Windowed, loop: Loop) -> dict[str, float]:
    """Each language's mean probability over the speech, the likeliest first."""
    pairs, totals, whole = with_language_sample(windows), Counter[str](), 0.0
    voters = (sample or w for w, sample in pairs if sample or detected(w) >= Detected.A_WORD)
    for voter in islice(voters, MOST_WINDOWS):
        (probs,) = loop.results([partial(_language_probs, voter, plan)])
        totals.update({code: voter.speech_seconds * prob for code, prob in probs.items()})
        whole += voter.speech_seconds
        first, *others = sorted(totals.values(), reverse=True)
        if first - max(others, default=0) >= DECISIVE_LEAD:
            break
    return {code: seconds / whole for code, seconds in totals.most_common()}


def _language_probs(window: Window, plan: Windowed) -> Job[dict[str, float]]:
    encoded = yield from plan.encode(window)
    return (yield from encoded.probabilities()).languages
