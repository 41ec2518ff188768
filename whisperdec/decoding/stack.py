"""Building the logits processors and the stop rules from a set of options."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain

from whisperdec import chinese
from whisperdec.decoding import stopping, suppression, timestamps
from whisperdec.decoding.phrases import BanPhrases, Hotwords
from whisperdec.decoding.repetition import NoRepeatedNgrams, RepeatPenalty
from whisperdec.decoding.state import Processor, Stack
from whisperdec.decoding.stopping import StopRule, TokenPattern
from whisperdec.errors import OptionError
from whisperdec.options import Options
from whisperdec.tokenizer import Tokenizer

# Equal options get the very same stack, and so share a batch, its tables and its graphs.
_shared_stack = lru_cache(maxsize=16)(Stack)


def build_stack(
    options: Options, tokenizer: Tokenizer, timed: bool = True, symbols: Sequence[int] | None = None
) -> Stack:
    """The processors for `options`, with the timestamp rules only if `timed`.

    `symbols` replace the non-speech tokens that are usually suppressed.
    """
    special = tokenizer.special
    if options.stack is not None:
        return Stack(special, tuple(options.stack))
    prompt_only = special.sot, special.translate, special.transcribe, special.start_of_prev
    symbols = tokenizer.symbol_tokens if symbols is None else symbols
    non_speech = *prompt_only, special.start_of_lm, special.no_speech, *symbols
    suppressed = checked_ids("suppress_tokens", options.suppress_tokens, tokenizer)
    processors: tuple[Processor, ...] = (
        suppression.SuppressBlank(tokenizer.blank),
        suppression.SuppressTokens((*non_speech, *suppressed)),
        *_steering(options, tokenizer),
        *options.processors,
        *(_timestamp_rules(options) if timed else ()),
    )
    if options.processors:
        return Stack(special, processors)
    return _shared_stack(special, processors, built_in=True)


def build_stop_rules(options: Options, tokenizer: Tokenizer) -> list[StopRule]:
    rules = list(options.stop_rules)
    for name, reason in ("fail_pattern", stopping.REJECTED), ("accept_pattern", stopping.ACCEPTED):
        for pattern in getattr(options, name):
            checked_ids(name, (token for token in pattern if token is not None), tokenizer)
            rules.append(TokenPattern(pattern, reason))
    return rules


def checked_ids(name: str, tokens: Iterable[int], tokenizer: Tokenizer) -> list[int]:
    tokens, size = list(tokens), tokenizer.special.vocab_size
    if any(token not in range(size) for token in tokens):
        raise OptionError(f"{name} takes ids from 0 to {size - 1}")
    return list(map(int, tokens))


def _steering(options: Options, tokenizer: Tokenizer) -> Iterator[Processor]:
    if options.repeat_penalty != 1:
        yield RepeatPenalty(options.repeat_penalty, options.repeat_last_n)
    if options.no_repeat_ngram_size:
        yield NoRepeatedNgrams(options.no_repeat_ngram_size)
    if biases := dict(options.logit_bias):
        tokens = checked_ids("logit_bias", (_one_token(t, tokenizer) for t in biases), tokenizer)
        yield suppression.LogitBias(tuple(zip(tokens, biases.values(), strict=True)))
    if options.hotwords:
        yield Hotwords(options.hotwords, tokenizer, options.hotword_boost)
    if options.ban:
        # A phrase in the other Chinese script would be converted to the banned one.
        yield BanPhrases(tuple(chain(*map(chinese.spellings, options.ban))), tokenizer)
    if options.ignore_eos:
        yield suppression.never_ends


def _timestamp_rules(options: Options) -> list[Processor]:
    our_rules: list[Processor] = [
        timestamps.timestamps_stay_within_audio,
        timestamps.speech_is_finished,
    ]
    return [
        timestamps.timestamps_are_on,
        timestamps.StartsWithTimestamp(options.max_initial_timestamp),
        timestamps.timestamps_come_in_pairs,
        timestamps.timestamps_never_go_back,
        *(our_rules if options.bundle.own_timestamp_rules else []),
        # Last, because it weighs whatever the others have left.
        timestamps.likely_timestamp_wins,
    ]


def _one_token(token: int | str, tokenizer: Tokenizer) -> int:
    if not isinstance(token, str):
        return token
    if len(tokens := tokenizer.encode(token)) != 1:
        raise OptionError(
            f"logit_bias takes single tokens, and {token!r} is {len(tokens)}: use hotwords or ban"
        )
    return tokens[0]
