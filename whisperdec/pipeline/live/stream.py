"""Captions for audio as it arrives: turns of speech, each decoded again and again as it grows.

Speech that this cannot settle, and sound in which the speech detector finds nobody, go through
`WindowDecoder` as a file's windows do. Their text comes later, but is not lost.
"""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from whisperdec.audio.feed import Feed
from whisperdec.audio.presence import Detected, detected
from whisperdec.audio.vad import VAD_FRAME, Vad
from whisperdec.audio.windows import VAD_FRAME_SECONDS, Window, vad_frames
from whisperdec.caption import Caption, Turn
from whisperdec.decoding.loop import Loop
from whisperdec.decoding.request import Job, Work
from whisperdec.pipeline.live.agreement import Hypothesis
from whisperdec.pipeline.window.decoder import WindowDecoder
from whisperdec.pipeline.window.encoded import EncodedWindow
from whisperdec.pipeline.window.prompting import Prompter
from whisperdec.records import Segment, Word
from whisperdec.timing.coverage import left_after
from whisperdec.timing.words import TimedWord

T = TypeVar("T")
Steps = Generator[Caption | Turn | None, None, T]
"""Events, with None after each small unit of work so that one thread can serve many streams."""

OPTIONS = (
    *("language", "initial_prompt", "max_context", "hotwords", "hotword_boost", "ban"),
    *("logit_bias", "suppress_tokens", "processors", "batch_size", "hotwords_file", "encoding"),
)
PAUSE = 1.0
"""Seconds without speech that end a turn."""
SMALLEST_STEP, LARGEST_STEP = vad_frames(0.16), vad_frames(6.0)
"""VAD frames a step takes. It takes all that have come, so a slow machine takes bigger steps."""
MARGIN = vad_frames(0.4)
SHORTEST_OTHER, LONGEST_OTHER = vad_frames(2.0), vad_frames(10.0)
"""Sound between turns is decoded separately, in stretches of this many VAD frames."""
LONGEST_UNSETTLED, LONGEST_WINDOW = 8.0, 20.0
SURE_LANGUAGE, ENOUGH_SPEECH = 0.9, 3.0
"""The probability, or else the seconds of speech, from which the language stays as it is."""
SHORTEST_WORD = 0.001


class Live:
    """One stream. Put audio in `feed` from any thread, and go through `steps` on one."""

    def __init__(self, prompter: Prompter, loop: Loop, sample_rate: int) -> None:
        prompter.given.only("live transcription", *OPTIONS)
        options = replace(prompter.given, task="transcribe")
        prompter = Prompter(prompter.tokenizer, options, prompter.traits)
        self.feed, self.pause = Feed(sample_rate), PAUSE
        self._prompter, self._loop, self._language = prompter, loop, prompter.language
        self._stack = prompter.stack_for(timed=False)
        self._context, self._vad = prompter.context.tokens(None), Vad()
        self._window = Window(0, np.empty(0, np.float32), np.empty(0, np.float32))
        self._turn: Hypothesis | None = None
        self._said_until = 0.0

    @property
    def has_work(self) -> bool:
        return self.feed.waiting >= SMALLEST_STEP * VAD_FRAME

    @property
    def time(self) -> float:
        """The seconds of audio that have been taken from the feed."""
        return self._window.end

    def steps(self, flush: bool = False) -> Steps[None]:
        """Work through the audio so far. With `flush`, the turn ends there and all is confirmed."""
        return self._loop.threads.driving(self._steps(flush))

    def _steps(self, flush: bool) -> Steps[None]:
        if flush:
            self.feed.flush()
        # What comes meanwhile is for the next call, so a flush ends where it was asked for.
        left = self.feed.waiting if flush else self.feed.waiting // VAD_FRAME * VAD_FRAME
        while left:
            fresh = self.feed.take(min(left, LARGEST_STEP * VAD_FRAME))
            left -= len(fresh)
            samples = np.concatenate([self._window.samples, fresh])
            voice = np.concatenate([self._window.voice, self._vad(fresh)])
            self._window = Window(self._window.offset, samples, voice)
            yield from self._follow_turns()
            if self._turn and (left or not flush):
                yield from self._revise(self._turn)
            yield None
        if flush:
            yield from self._close(len(self._window.voice), ends_turn=True)

    def _follow_turns(self) -> Steps[None]:
        while True:
            window, pause = self._window, max(vad_frames(self.pause), 1)
            if self._turn:
                if (start := _first_pause(window, pause)) is None:
                    return
                yield from self._close(start + min(MARGIN, pause), ends_turn=True)
                continue
            onset = int(window.speech[0, 0]) if window.has_speech else len(window.voice)
            if onset - MARGIN >= (SHORTEST_OTHER if window.has_speech else LONGEST_OTHER):
                yield from self._close(onset - MARGIN)
            if not window.has_speech:
                return
            self._turn = Hypothesis()
            yield Turn(window.clock(onset * VAD_FRAME_SECONDS), speaking=True)

    def _revise(self, before: Hypothesis) -> Steps[None]:
        window = self._window
        if detected(window) >= Detected.A_WORD:
            language, settled, now = yield from self._perform(
                partial(self._revised, window, before)
            )
            self._language = language if settled else None
            if now:
                count = now.settled(before, window.duration) if self._language else 0
                written = self._written(_words(now.open, window), before, language)
                yield from self._captions(written[:count], language, True)
                yield from self._captions(written[count:], language, False)
                self._window, self._turn = now.confirming(count).trimmed(window)
        window, turn = self._window, self._turn or before
        stalled = window.duration - turn.settled_until > LONGEST_UNSETTLED
        if stalled or window.duration > LONGEST_WINDOW:
            yield from self._close(window.cut_after(turn.settled_until))
        elif (words := [*turn.confirmed, *turn.open]) and left_after(window, words):
            # The decoder takes its text for finished, so let it begin afresh.
            yield from self._close(vad_frames(words[-1].end) + 1)

    def _close(self, cut: int, ends_turn: bool = False) -> Steps[None]:
        """Confirm all that is said before VAD frame `cut`, and drop that audio."""
        window, turn = self._window.part(0, cut), self._turn
        self._window = self._window.after(window)
        if len(window.samples) and not window.is_blank:
            language, words = yield from self._perform(partial(self._conclude, window, turn))
            yield from self._captions(self._written(words, turn, language), language, True)
            if turn and turn.open and not words:
                yield Caption("", window.end, window.end, confirmed=False)
        self._turn = Hypothesis() if turn and not ends_turn else None
        if turn and ends_turn:
            yield Turn(window.end, speaking=False)

    def _revised(
        self, window: Window, before: Hypothesis
    ) -> Job[tuple[str, bool, Hypothesis | None]]:
        """The language, whether that is settled, and the words so far."""
        encoded = yield from EncodedWindow.of(window, self._prompter)
        language, settled = self._language, True
        if not language:
            probabilities = yield from encoded.probabilities()
            language, probs = probabilities.language, probabilities.languages
            sure = probs[language] >= SURE_LANGUAGE * sum(probs.values())
            settled = window.speech_seconds >= (ENOUGH_SPEECH / 2 if sure else ENOUGH_SPEECH)
        now = yield from before.revised(encoded, language, self._context, self._stack)
        return language, settled, now

    def _conclude(
        self, window: Window, turn: Hypothesis | None
    ) -> Job[tuple[str | None, list[Word]]]:
        words, rest, language, guards = [], [window], self._language, self._prompter.guards
        if turn and turn.confirmed and language:
            encoded = yield from EncodedWindow.of(window, self._prompter)
            now = yield from turn.revised(encoded, language, self._context, self._stack)
            said = list(now.open if now else ())
            if said:
                made_up = guards.made_up(said, encoded.voice, Detected.SPEECH, verbatim=True)
                # Such words amid real ones mean that the decoder lost its place: start afresh.
                said = said[: made_up.count(False)] if made_up == sorted(made_up) else []
            words = _words(said, window)
            rest = left_after(window, [*turn.confirmed, *said], cut_off=not said)
        for part in rest:
            decoder = WindowDecoder(self._prompter, context=self._context)
            encoded = yield from EncodedWindow.of(part, self._prompter)
            found = yield from decoder.transcribe(encoded, language)
            for segment in (each for each in found if isinstance(each, Segment)):
                words, language = [*words, *segment.words], segment.language
        return language, words

    def _written(
        self, words: Sequence[Word], turn: Hypothesis | None, language: str | None
    ) -> list[Word]:
        """Words that follow the turn's confirmed ones, in the script that was asked for."""
        before = "".join(word.text for word in turn.confirmed) if turn else ""
        return self._prompter.orthography.words(words, language, before)

    def _captions(
        self, words: Iterable[Word], language: str | None, confirmed: bool
    ) -> Steps[None]:
        """Yield a caption for `words`, whose new times may not reach back into confirmed words."""
        ordered, until = [], self._said_until
        for word in words:
            start = max(word.start, until)
            until = round(max(word.end, start + SHORTEST_WORD), 3)
            ordered.append(replace(word, start=start, end=until))
        if confirmed:
            self._said_until = until
        if ordered:
            text = "".join(word.word for word in ordered)
            yield Caption(text, ordered[0].start, until, confirmed, tuple(ordered), language)

    def _perform(self, work: Work[T]) -> Steps[T]:
        task = self._loop.submit(work, owner=self)
        try:
            while not task.done():
                self._loop.advance()
                yield None
        finally:
            task.cancel()
        return task.result()


def _words(words: Sequence[TimedWord], window: Window) -> list[Word]:
    return [word.on_clock(window) for word in words]


def _first_pause(window: Window, length: int) -> int | None:
    """The VAD frame at which the first pause of `length` begins. With no speech, that is 0."""
    starts, ends = window.speech.T.tolist() if window.has_speech else ([0], [0])
    pauses = zip(ends, [*starts[1:], len(window.voice)], strict=True)
    return next((end for end, following in pauses if following - end >= length), None)
