"""The default and accurate presets: windows cut at pauses, each transcribed on its own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import torch

from whisperdec.audio.chunks import Samples
from whisperdec.audio.clips import clipped
from whisperdec.audio.windows import Window, cut_windows
from whisperdec.decoding.loop import Work
from whisperdec.decoding.request import Job
from whisperdec.decoding.slot import Slot
from whisperdec.pipeline.attempts import unless_english
from whisperdec.pipeline.context import History
from whisperdec.pipeline.ctc_aligner import CtcAligner
from whisperdec.pipeline.encodings import FORGETFUL, Encodings
from whisperdec.pipeline.evidence import Detected, detected
from whisperdec.pipeline.hearing import Hearing
from whisperdec.pipeline.language import (
    Vote,
    Votes,
    by_language,
    counted,
    leading,
    stretches,
    with_language_sample,
)
from whisperdec.pipeline.listener import Findings, Listener
from whisperdec.pipeline.plan import Piece
from whisperdec.pipeline.prompting import Prompter
from whisperdec.pipeline.token_rates import sized
from whisperdec.records import Segment, Skipped
from whisperdec.transcript import Transcript


@dataclass
class _Ballot:
    """The votes for the recording's language after one window.

    Its job fills it in before it decodes, from the ballot before and its own audio alone. So the
    next job finds it ready, and a job that starts over writes the same again.
    """

    votes: Votes = ()


@dataclass(frozen=True)
class Windowed:
    prompter: Prompter
    aligner: CtcAligner | None
    device: torch.device
    """Where speech is detected."""
    encodings: Encodings = FORGETFUL
    overlap: bool = True
    """Whether windows get lead-ins, which only punctuation needs."""

    @property
    def sequential(self) -> bool:
        return self.prompter.options.conditions

    def works(
        self, blocks: Iterator[Samples], latest: Callable[[], Piece]
    ) -> Iterator[Work[Piece]]:
        done, prefix = latest(), self.prompter.context.prefix
        before = _Ballot(done.votes)
        for window, sample in self._with_samples(self.windows(blocks)):
            speaks = detected(window) >= Detected.A_WORD
            # Windows that are done are cut again, since each cut depends on those before.
            if window.end > done.until:
                history = latest().history if self.sequential else None
                ballots = before, (before := _Ballot())
                yield partial(
                    self._job, window, sample, *ballots, history, prefix if speaks else []
                )
            prefix = [] if speaks else prefix

    def windows(self, blocks: Iterator[Samples]) -> Iterator[Window]:
        # A translation's words have no sure times, to tell those of the lead-in by.
        overlap = self.overlap and self.prompter.task == "transcribe"
        for offset, own in clipped(blocks, self.prompter.options.clips):
            yield from cut_windows(own, offset, self.device, overlap)

    def hearer(self, slot: Slot) -> Callable[[Window], Hearing]:
        return partial(Hearing, slot=slot, prompter=self.prompter, encodings=self.encodings)

    def conclude(self, transcript: Transcript) -> Transcript:
        aligned = self.aligner.conclude(transcript) if self.aligner else transcript
        return self.prompter.conclude(aligned)

    def _with_samples(self, windows: Iterator[Window]) -> Iterator[tuple[Window, Window | None]]:
        return with_language_sample(windows) if self._detects else ((w, None) for w in windows)

    def _job(
        self,
        window: Window,
        sample: Window | None,
        before: _Ballot,
        after: _Ballot,
        history: History,
        prefix: Sequence[int],
        slot: Slot,
    ) -> Job[Piece]:
        prompter, context = self.prompter, self.prompter.context
        hear = lru_cache(maxsize=1)(self.hearer(slot))
        after.votes, labelled = self._languages(window, sample, before.votes, hear)
        parts = [(part, code) for each, code in labelled for part in sized(each, code)]
        found: Findings = []
        for part, code in [] if window.is_blank else parts:
            if self._detects:
                code = yield from unless_english(after.votes, hear(part))
            tokens = context.tokens(history, prefix)
            listener = Listener(prompter, self.aligner, tokens, prefix, self._detects)
            heard = yield from listener.transcribe(hear(part), code)
            found += [prompter.orthography.applied(item, code) for item in heard]
            prefix = []
        segments = [item for item in found if isinstance(item, Segment)]
        lead_in = [segment for segment in segments if segment.end <= window.own.clock(0)]
        if own := tuple(segments[len(lead_in) :]):
            tokens = [token for segment in own for token in segment.tokens]
            history = context.after(history, tokens, max(s.temperature for s in own))
        return Piece(
            window.end,
            own,
            tuple(item for item in found if isinstance(item, Skipped)),
            history=history,
            votes=after.votes,
            overlapped=window.overlapped,
            lead_in=lead_in[-1].words[-1] if lead_in else None,
        )

    @property
    def _detects(self) -> bool:
        """Whether the recording is taken to have one language, which is not given."""
        return not (self.prompter.language or self.prompter.options.multilingual)

    def _languages(
        self, window: Window, sample: Window | None, votes: Votes, hear: Callable[[Window], Hearing]
    ) -> tuple[Votes, Sequence[tuple[Window, str | None]]]:
        """The votes with this window's, and its stretches, each with its language if known."""
        if self.prompter.options.multilingual and window.has_speech:
            parts = stretches(window)
            chances = [hear(part).impression.languages for part in parts]
            labelled = by_language(parts, chances, leading(votes))
            return (Vote(labelled[-1][1], window.speech_seconds),), labelled
        if self._detects and (sample or detected(window) >= Detected.A_WORD):
            voter = hear(sample or sized(window, leading(votes))[0])
            votes = counted(votes, voter.impression.languages, (sample or window).speech_seconds)
        return votes, [(window, self.prompter.language or leading(votes))]
