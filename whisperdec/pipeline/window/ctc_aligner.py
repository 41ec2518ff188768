"""The ctc aligner's place in the pipeline, and which languages it can be used on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from whisperdec.audio.windows import Window
from whisperdec.decoding.passes import Pass
from whisperdec.decoding.request import Job
from whisperdec.decoding.slot import Slot
from whisperdec.errors import OptionError
from whisperdec.model.pacing import Stage
from whisperdec.model.wav2vec2.checkpoint import ENGLISH
from whisperdec.model.wav2vec2.network import Wav2Vec2
from whisperdec.pipeline.window.encoded import EncodedWindow
from whisperdec.pipeline.window.prompting import Prompter
from whisperdec.timing.alphabet import Alphabet
from whisperdec.timing.ctc import import_torchaudio, sharpen
from whisperdec.timing.voice import frame_count
from whisperdec.timing.words import TimedWord
from whisperdec.transcript import Transcript

_ADVICE = "name a wav2vec2 checkpoint for that language as aligner_model"


@dataclass(frozen=True)
class _Letters(Pass):
    """The answer is the CTC network's log-probabilities, [frames, letters]."""

    network: Wav2Vec2
    window: Window
    stage = Stage.ALIGN

    @classmethod
    def run(cls, requests: Sequence[Self], slots: Sequence[Slot]) -> list[Tensor]:
        # One at a time, since the network normalises over a window's whole length.
        return [
            each.network(torch.from_numpy(each.window.samples))[: frame_count(each.window)]
            for each in requests
        ]


class CtcAligner:
    def __init__(self, prompter: Prompter, load: Callable[[str], Wav2Vec2]) -> None:
        name = prompter.options.aligner_model or ENGLISH
        # A checkpoint does not state its language, so the user's own is taken on trust.
        self._english_only = name == ENGLISH
        if not any(map(self._knows, prompter.languages)):
            raise OptionError(f"the ctc aligner's default model knows only English: {_ADVICE}")
        import_torchaudio()  # before anything is downloaded
        self._network = load(name)
        checkpoint = self._network.checkpoint
        self._alphabet = Alphabet(checkpoint.letters, blank=checkpoint.config.pad_token_id)

    def __call__(
        self, words: list[TimedWord], encoded: EncodedWindow, language: str
    ) -> Job[list[TimedWord]]:
        """The words with sharper times."""
        if not self._knows(language):
            return words
        logprobs = yield _Letters(self._network, encoded.window)
        return sharpen(words, logprobs, self._alphabet, encoded.voice)

    def conclude(self, transcript: Transcript) -> Transcript:
        """The transcript with a notice for each language that could not be aligned."""
        notices = [
            f"the ctc aligner's default model knows only English, so speech in {language!r} "
            f"keeps its attention times: {_ADVICE}"
            for language in dict.fromkeys(segment.language for segment in transcript.segments)
            if not self._knows(language)
        ]
        return replace(transcript, notices=(*transcript.notices, *notices))

    def _knows(self, language: str | None) -> bool:
        return language == "en" or not self._english_only
