import pickle
from dataclasses import replace
from functools import partial

import pytest

import whisperdec
from whisperdec import Layout, OptionError, Options, Transcript
from whisperdec.options import Hardware

EMPTY = Transcript((), None, 0.0)


@pytest.mark.parametrize(
    ("call", "wrong", "right"),
    [
        (Layout, "max_width", "max_line_width"),
        (Options, "langauge", "language"),
        (Options, "prompt", "initial_prompt"),
        (Hardware, "thread", "threads"),
        (partial(replace, Options()), "word", "words"),
        (EMPTY.to_srt, "max_lines", "max_line_count"),
        (partial(EMPTY.save, "never.vtt"), "highlight", "highlight_words"),
        (whisperdec.load_tokenizer, "names", "name"),
        (whisperdec.load, "num_threads", "threads"),
        (whisperdec.convert, "precison", "precision"),
        (partial(whisperdec.Model.encode, None), "rate", "sample_rate"),
        (Transcript.load, "file_path", "path"),
    ],
)
def test_an_unknown_keyword_is_named_with_the_likely_one(call, wrong, right):
    with pytest.raises(OptionError, match=f"unknown option '{wrong}': try .*{right}"):
        call(**{wrong: 3})


def test_options_can_be_sent_to_another_process():
    for options in Options("de", hotwords="Ada"), Layout(30), Hardware(threads=1):
        assert pickle.loads(pickle.dumps(options)) == options


@pytest.mark.parametrize(("step", "attempts"), [(0.2, 6), (0.05, 21), (0.02, 51), (0.01, 101)])
def test_retries_go_up_to_a_temperature_of_one(step, attempts):
    temperatures = Options(temperature_increment_on_fallback=step).temperatures
    assert temperatures == pytest.approx([step * n for n in range(attempts)])
    assert temperatures[-1] == 1


def test_an_increment_that_would_never_get_there_is_refused():
    with pytest.raises(OptionError, match=r"0\.01 or more"):
        Options(temperature_increment_on_fallback=1e-12)
