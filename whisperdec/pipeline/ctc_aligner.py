"""The ctc aligner as the pipeline sees it, and which languages it can be used on."""

from collections.abc import Callable
from dataclasses import replace

from whisperdec.errors import OptionError
from whisperdec.pipeline.hearing import Hearing
from whisperdec.pipeline.prompting import Prompter
from whisperdec.timing.ctc import sharpen
from whisperdec.timing.voice import frame_count
from whisperdec.timing.wav2vec2 import ENGLISH, Wav2Vec2
from whisperdec.timing.words import Spoken
from whisperdec.transcript import Transcript

_ADVICE = "name a wav2vec2 checkpoint for that language as aligner_model"


class CtcAligner:
    def __init__(self, prompter: Prompter, load: Callable[[str], Wav2Vec2]) -> None:
        name = prompter.options.aligner_model or ENGLISH
        # A checkpoint does not state its language, so the user's own is taken on trust.
        self._english_only = name == ENGLISH
        if not any(map(self._knows, prompter.languages)):
            raise OptionError(f"the ctc aligner's default model knows only English: {_ADVICE}")
        self._network = load(name)

    def __call__(self, words: list[Spoken], hearing: Hearing, language: str) -> list[Spoken]:
        if not self._knows(language):
            return words
        logprobs = self._network(hearing.window.samples)[: frame_count(hearing.window)]
        return sharpen(words, logprobs, self._network.alphabet, hearing.voice)

    def conclude(self, transcript: Transcript) -> Transcript:
        """Own up to the languages that were left alone."""
        notices = [
            f"the ctc aligner's default model knows only English, so speech in {language!r} "
            f"keeps its attention times: {_ADVICE}"
            for language in dict.fromkeys(segment.language for segment in transcript.segments)
            if not self._knows(language)
        ]
        return replace(transcript, notices=(*transcript.notices, *notices))

    def _knows(self, language: str | None) -> bool:
        return language == "en" or not self._english_only
