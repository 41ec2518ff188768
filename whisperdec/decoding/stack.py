"""The ordered list of processors that a set of options stands for."""

from whisperdec.decoding import timestamps
from whisperdec.decoding.state import Processor
from whisperdec.decoding.suppression import SuppressBlank, SuppressTokens
from whisperdec.options import Options
from whisperdec.tokenizer import Tokenizer


def build_stack(options: Options, tokenizer: Tokenizer) -> list[Processor]:
    if options.stack is not None:
        return list(options.stack)
    special = tokenizer.special
    prompt_only = special.sot, special.translate, special.transcribe, special.start_of_prev
    unspoken = *prompt_only, special.start_of_lm, special.no_speech, *tokenizer.symbol_tokens
    our_rules: list[Processor] = [
        timestamps.timestamps_stay_within_audio,
        timestamps.speech_is_finished,
    ]
    return [
        SuppressBlank(tokenizer.blank),
        SuppressTokens([*unspoken, *options.suppress_tokens]),
        *options.processors,
        timestamps.timestamps_are_on,
        timestamps.StartsWithTimestamp(options.max_initial_timestamp),
        timestamps.timestamps_come_in_pairs,
        timestamps.timestamps_never_go_back,
        *([] if options.preset == "reference" else our_rules),
        # Last, because it weighs whatever the others have left.
        timestamps.likely_timestamp_wins,
    ]
