"""The plan that cuts a recording at its pauses, and transcribes each window on its own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

from whisperdec.audio.chunks import Samples
from whisperdec.audio.clips import clipped
from whisperdec.audio.presence import Detected, detected
from whisperdec.audio.windows import Window, cut_windows
from whisperdec.decoding.request import Fork, Job, Wait, Work
from whisperdec.pipeline.recording.plan import WindowResult
from whisperdec.pipeline.recording.voting import Ballot, Choice
from whisperdec.pipeline.window.attempts import unless_english
from whisperdec.pipeline.window.context import History
from whisperdec.pipeline.window.ctc_aligner import CtcAligner
from whisperdec.pipeline.window.decoder import Finding, WindowDecoder
from whisperdec.pipeline.window.encoded import EncodedWindow
from whisperdec.pipeline.window.encoder_cache import NO_CACHE, EncoderCache
from whisperdec.pipeline.window.language import with_language_sample
from whisperdec.pipeline.window.prompting import Prompter
from whisperdec.pipeline.window.token_rates import sized
from whisperdec.records import Segment, Skipped
from whisperdec.transcript import Transcript


@dataclass(frozen=True)
class Windowed:
    prompter: Prompter
    aligner: CtcAligner | None
    cache: EncoderCache = NO_CACHE
    overlap: bool = True
    """Whether windows get lead-ins."""

    @property
    def sequential(self) -> bool:
        return self.prompter.options.conditions

    def works(
        self, blocks: Iterator[Samples], latest: Callable[[], WindowResult]
    ) -> Iterator[Work[WindowResult]]:
        done, prefix, windows = latest(), self.prompter.context.prefix, self.windows(blocks)
        ballot = Ballot.opening(done.votes)
        pairs = with_language_sample(windows) if self._detects else ((w, None) for w in windows)
        for window, sample in pairs:
            speaks = detected(window) >= Detected.A_WORD
            # Windows that are done are cut again, since each cut depends on those before.
            if window.end > done.until:
                history = latest().history if self.sequential else None
                yield partial(self._job, window, sample, ballot, history, prefix if speaks else [])
                ballot = ballot.following(was_first=bool(sample))
            prefix = [] if speaks else prefix

    def windows(self, blocks: Iterator[Samples]) -> Iterator[Window]:
        # A translation's words have no sure times, to tell those of the lead-in by.
        overlap = self.overlap and self.prompter.task == "transcribe"
        for offset, own in clipped(blocks, self.prompter.options.clips):
            yield from cut_windows(own, offset, self.prompter.traits.front_end, overlap)

    def encode(self, window: Window) -> Job[EncodedWindow]:
        return EncodedWindow.of(window, self.prompter, self.cache)

    def conclude(self, transcript: Transcript) -> Transcript:
        aligned = self.aligner.conclude(transcript) if self.aligner else transcript
        return self.prompter.conclude(aligned)

    @property
    def _detects(self) -> bool:
        """Whether the recording is taken to have one language, which is not given."""
        return not (self.prompter.language or self.prompter.options.multilingual)

    def _job(
        self,
        window: Window,
        sample: Window | None,
        ballot: Ballot,
        history: History,
        prefix: Sequence[int],
    ) -> Job[WindowResult]:
        if self._detects:
            choice = yield from ballot.one_language(window, sample, self.encode)
        elif self.prompter.options.multilingual:
            choice = yield from ballot.many_languages(window, self.encode)
        else:
            choice = Choice((), [(window, self.prompter.language)])
        blank = self.prompter.guards.on and window.is_blank
        found = [] if blank else (yield from self._parts(choice, history, prefix))

        segments = [item for item in found if isinstance(item, Segment)]
        lead_in = [segment for segment in segments if segment.end <= window.own.clock(0)]
        if own := tuple(segments[len(lead_in) :]):
            tokens = (token for segment in own for token in segment.tokens)
            history = self.prompter.context.after(history, tokens, max(s.temperature for s in own))
        return WindowResult(
            window.end,
            own,
            tuple(item for item in found if isinstance(item, Skipped)),
            history=history,
            votes=choice.votes,
            overlapped=window.overlapped,
            lead_in=lead_in[-1].words[-1] if lead_in else None,
        )

    def _parts(self, choice: Choice, history: History, prefix: Sequence[int]) -> Job[list[Finding]]:
        """Transcribe the first part in this job's slot, and any others beside it."""
        first, *rest = [(p, code) for each, code in choice.stretches for p in sized(each, code)]
        afresh = choice._replace(encoded=None)
        others = yield Fork([partial(self._part, *part, afresh, history, ()) for part in rest])
        found = yield from self._part(*first, choice, history, prefix)
        return [*found, *chain(*(yield Wait(others, keep_slot=False)))] if others else found

    def _part(
        self,
        part: Window,
        language: str | None,
        choice: Choice,
        history: History,
        prefix: Sequence[int],
    ) -> Job[list[Finding]]:
        prompter, encoded = self.prompter, choice.encoded
        if not encoded or not encoded.window.equals(part):
            encoded = yield from self.encode(part)
        if self._detects:
            language = yield from unless_english(choice.votes, encoded)
        context = prompter.context.tokens(history, prefix)
        decoder = WindowDecoder(prompter, self.aligner, context, prefix, self._detects)
        found = yield from decoder.transcribe(encoded, language)
        return [prompter.orthography.applied(item, language) for item in found]
