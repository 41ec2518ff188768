"""What live transcription gives. Times are seconds since the stream began."""

from collections.abc import Iterable
from dataclasses import dataclass

from whisperdec.records import SEGMENT_PAUSE, Segment, Word
from whisperdec.transcript import Transcript
from whisperdec.wordbreak import ends_sentence


@dataclass(frozen=True)
class Caption:
    """Some live text. Once confirmed, it follows on from the last such and never changes.

    Provisional text stands after all confirmed text, until the next caption of either kind.
    """

    text: str
    start: float
    end: float
    confirmed: bool
    words: tuple[Word, ...] = ()
    language: str | None = None


@dataclass(frozen=True)
class Turn:
    """Someone has started to speak, or has stopped and all of their text is confirmed."""

    time: float
    speaking: bool


def transcript_of(captions: Iterable[Caption], duration: float | None = None) -> Transcript:
    """The confirmed text, with a segment for each sentence."""
    sentences: list[list[Word]] = []
    language = None
    for caption in captions:
        for word in caption.words if caption.confirmed else ():
            last, language = sentences[-1][-1] if sentences else None, caption.language
            if not last or ends_sentence(last.word) or word.start - last.end > SEGMENT_PAUSE:
                sentences.append([])
            sentences[-1].append(word)
    segments = tuple(
        Segment(words[0].start, words[-1].end, "".join(w.word for w in words), words=tuple(words))
        for words in sentences
    )
    return Transcript(segments, language, duration or (segments[-1].end if segments else 0.0))
