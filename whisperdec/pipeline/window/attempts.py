"""Decoding one window: single attempts, temperature fallback, and a trial of two languages."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from whisperdec.decoding import stopping
from whisperdec.decoding.request import Job
from whisperdec.pipeline.window.encoded import EncodedWindow
from whisperdec.pipeline.window.language import Votes, leading
from whisperdec.pipeline.window.prompting import Attempt
from whisperdec.pipeline.window.token_rates import shortest_loop

ENGLISH_SHARE, VOTE_WEIGHT = 0.1, 0.1
"""The share of the leader's votes from which English is tried, and the weight of log votes."""


@dataclass(frozen=True)
class Attempts:
    encoded: EncodedWindow
    language: str
    context: Sequence[int] = ()
    prefix: Sequence[int] = ()

    def one(self, temperature: float, voiced: bool = True) -> Job[Attempt]:
        encoded, prompter, window = self.encoded, self.encoded.prompter, self.encoded.window
        prompt = prompter.prompt(self.language, self.context)
        request = prompter.request(prompt, temperature, window.offset, self.prefix)
        loop = stopping.Repetition(prompter.special.eot, shortest=shortest_loop(self.language))
        request = replace(
            request,
            stop_rules=[loop, *request.stop_rules] if prompter.guards.on else request.stop_rules,
            audio_end=encoded.model_time(window.duration),
            speech_end=encoded.model_time(window.speech_end) if voiced else 0.0,
        )
        attempt = prompter.attempt(request, (yield request))
        text = prompter.tokenizer.decode(attempt.result.tokens).strip()
        return replace(attempt, compression_ratio=compression_ratio(text))

    def best(self, looped: bool) -> Job[Attempt]:
        """Retry at rising temperatures while that helps, and keep the best.

        `looped` means that the model already looped on this audio, with more frames and in a longer
        window. Retries seldom help then, so fewer are made.
        """
        options, attempts = self.encoded.prompter.options, []
        for temperature in options.temperatures:
            attempt = yield from self.one(temperature)
            if self.runs_away(attempt) and not looped and (yield from self.encoded.refine()):
                attempt = yield from self.one(temperature)
            attempts.append(attempt)
            # Once a retry is less likely than what it was to mend, hotter ones only get worse.
            futile = attempt is not max(attempts, key=self._rank)
            if not self.runs_away(attempt):
                likely = attempt.result.avg_logprob >= options.logprob_threshold
                if (likely or futile) and not attempt.result.failed:
                    break
            elif looped and len(attempts) > 1:
                break
            elif len(attempts) == 1 and self.can_halve:
                break  # Halving ends loops without sampling, and keeps what is really repeated.
        return max(attempts, key=self._rank)

    @property
    def can_halve(self) -> bool:
        return self.encoded.window.own.duration >= self.encoded.prompter.guards.shortest_to_halve

    def runs_away(self, attempt: Attempt) -> bool:
        """Whether the text is a repetition loop."""
        prompter = self.encoded.prompter
        repetitive = attempt.compression_ratio > prompter.options.compression_ratio_threshold
        looped = attempt.result.stop_reason == stopping.REPETITION
        return prompter.guards.on and (looped or repetitive)

    def _rank(self, attempt: Attempt) -> tuple[bool, bool, float]:
        return not self.runs_away(attempt), not attempt.result.failed, attempt.result.avg_logprob


def compression_ratio(text: str) -> float:
    """The zlib compression ratio at one byte a character, so that all scripts compare alike."""
    codes = {character: index % 256 for index, character in enumerate(dict.fromkeys(text))}
    letters = text.encode() if text.isascii() else bytes(map(codes.__getitem__, text))
    return len(letters) / len(zlib.compress(letters))


def unless_english(votes: Votes, encoded: EncodedWindow) -> Job[str | None]:
    """The leading language, or English if that is close behind and gives the likelier text.

    The model takes an accent for the language that it comes from.
    """
    english = next((vote for vote in votes[1:] if vote.language == "en"), None)
    if not english or english.seconds < ENGLISH_SHARE * votes[0].seconds:
        return leading(votes)
    scores = {}
    for vote in votes[0], english:
        attempt = yield from Attempts(encoded, vote.language).one(0.0)
        scores[vote.language] = attempt.result.avg_logprob + VOTE_WEIGHT * math.log(vote.seconds)
    return max(scores, key=scores.__getitem__)
