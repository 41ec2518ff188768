"""Hotwords, bans, biases and the repetition processors."""

import random
import re

import pytest
import torch
import transformers
from speech import checked, chords, clip, join, said, silence, words

from whisperdec import OptionError, Options, TextError
from whisperdec.decoding import FromTransformers, State
from whisperdec.decoding.phrases import BanPhrases, Hotwords
from whisperdec.decoding.repetition import NoRepeatedNgrams, RepeatPenalty
from whisperdec.timing.likeness import sounding_like
from whisperdec.timing.segments import into_words

A, B = clip("weather"), clip("train")


def changes(model, processor, *parts, speech_end=5.0):
    """What the processor adds to each token's logit, after some tokens' texts or times."""
    tokenizer, special = model.tokenizer, model.tokenizer.special
    lists = (tokenizer.encode(p) if isinstance(p, str) else [special.timestamp(p)] for p in parts)
    state = State.of(special, [[t for tokens in lists for t in tokens]], speech_end=speech_end)
    logits = processor(torch.zeros(1, special.vocab_size), state)[0]
    return {tokenizer.decode([t]): float(logits[t]) for t in logits.nonzero()[:, 0].tolist()}


@pytest.mark.parametrize("before", [[" Kuber"], [" K", "u", "b", "e", "r"], [" Ku", 2, 2, "ber"]])
def test_a_hotword_is_carried_on_however_it_began(model, before):
    added = changes(model, Hotwords(("Kubernetes",), model.tokenizer, 10), " use", *before)
    assert {text for text, gain in added.items() if gain == 5} == {"n", "ne", "net", "netes"}


def test_hotwords_do_nothing_where_nobody_speaks(model):
    assert changes(model, Hotwords(("London",), model.tokenizer, 10), " Lond", speech_end=0.0) == {}


def test_a_hotword_mends_a_name_each_time_and_nothing_else(model):
    audio, options = join(B, silence(4), A, silence(30), B), {"words": True, "language": "en"}
    plain = model.transcribe(audio, **options)
    result = checked(
        model.transcribe(audio, hotwords="Lundon, Kubernetes, Nguyen", hotword_boost=25, **options)
    )
    assert result.text == plain.text.replace("London", "Lundon") != plain.text
    for ours, theirs in zip(result.segments, plain.segments, strict=True):
        assert model.tokenizer.decode(ours.tokens) == ours.text
        assert (ours.start, ours.end) == pytest.approx((theirs.start, theirs.end), abs=0.1)


@pytest.mark.parametrize("preset", ["default", "accurate"])
def test_hotwords_do_not_leak(model, preset):
    options = {"hotwords": ["Nguyen", "Kubernetes", "Thank you"], "preset": preset}
    assert model.transcribe(join(silence(5), chords(10)), **options).text == ""
    assert words(model.transcribe(A, **options).text) == said("weather")


@pytest.mark.parametrize(
    ("spelling", "text", "found"),
    [
        ("Jago", ' said "Yago\'s," and', [' "Jago\'s,"']),
        ("GitHub", " on git hub today", [" GitHub"]),
        ("Plesiosaurus", " the Plesiosaurus dives", []),
        ("Plesiosaurus", " the Plessiosaurus dives", [" Plesiosaurus"]),
        ("transformer", " two transformers", []),
        ("C++", " in C++ code", []),
        ("iPhone", " IPhone sales", []),
        ("Kubernetes", " a cabinet. Is", []),
    ],
)
def test_what_sounds_like_a_spelling(model, spelling, text, found):
    tokens = model.tokenizer.encode(text)
    heard = into_words(tokens, [-0.7] * len(tokens), model.tokenizer, "en")
    assert [each.text for each in sounding_like((spelling,), heard)] == found


@pytest.mark.parametrize(
    "data",
    [
        b"Nguyen\nS\xc3\xa3o Paulo\n",
        b'\xef\xbb\xbfNguyen\r\n\r\n"S\xc3\xa3o Paulo" \r\n',
        b"Nguyen; Sa\xcc\x83o\xc2\xa0Paulo,Nguyen",
    ],
)
def test_a_hotwords_file_as_people_save_it(tmp_path, data):
    (path := tmp_path / "names.txt").write_bytes(data)
    assert Options(hotwords="Jago", hotwords_file=path).hotwords == ("Jago", "Nguyen", "São Paulo")


@pytest.mark.parametrize("data", ["Иван".encode("cp1251"), b"RIFF\0\0", b" \n"])
def test_a_hotwords_file_that_cannot_be_read(tmp_path, data):
    (path := tmp_path / "names.txt").write_bytes(data)
    with pytest.raises(TextError, match=r"not text|no hotwords"):
        Options(hotwords_file=path)


@pytest.mark.parametrize(
    ("phrase", "before", "banned", "allowed"),
    [
        ("cat", [" the"], {" cat", " Cat", " CAT"}, {" catalog", "cat", " c"}),
        ("cat", [" the", " C"], {"at", "AT"}, {"a"}),
        ("cat", [" the", ","], {"cat"}, set()),
        ("cat", [0], {"cat", " cat"}, set()),
        ("thank you", [" Thank", 3, 3], {" you"}, {" thank"}),
        ("thank you", [" see"], set(), {" you", " thank"}),
        ("ありがとうございました", [0], {"ありがとうございました"}, set()),
        ("你好", ["他", "你"], {"好"}, {"你"}),
    ],
)
def test_a_ban_holds_for_any_tokens_and_case(model, phrase, before, banned, allowed):
    ruled_out = set(changes(model, BanPhrases((phrase,), model.tokenizer), *before))
    assert banned <= ruled_out and not allowed & ruled_out


def test_a_long_list_takes_tables_no_larger_than_it_needs(model):
    common = [model.tokenizer.decode([token]).strip() for token in range(1000, 4000)]
    ban = BanPhrases((*filter(str.isalpha, common), "zebra"), model.tokenizer)
    assert "ra" in changes(model, ban, " a", " z", "eb")
    assert sum(table.nbytes for table in ban.on(torch.device("cpu"))) < 20e6


def test_banned_words_are_not_written(model):
    result = checked(model.transcribe(join(A, B), ban="the, Train, light wind"))
    assert {"the", "train"}.isdisjoint(words(result.text)) and not re.search(
        r"light wind\b", result.text
    )
    assert {"cold", "london", "morning"} <= set(words(result.text))


@pytest.mark.parametrize("bias", [{",": -100}, {11: float("-inf")}, [",=-100"], "11=-inf"])
def test_logit_bias(model, bias):
    assert "," in model.transcribe(A).text
    assert "," not in model.transcribe(A, logit_bias=bias).text


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("setting", [1, 2, 3])
def test_repetition_equals_transformers_on_the_text_alone(model, seed, setting):
    rng, special = random.Random(seed), model.tokenizer.special
    stamp = special.first_timestamp
    histories = [rng.choices([0, 5, 9, stamp], k=rng.randrange(30)) for _ in range(8)]
    logits = torch.randn(8, special.vocab_size, generator=torch.Generator().manual_seed(seed))
    for ours, theirs, last in [
        (RepeatPenalty(1.5, setting), transformers.RepetitionPenaltyLogitsProcessor(1.5), setting),
        (NoRepeatedNgrams(setting), transformers.NoRepeatNGramLogitsProcessor(setting), 99),
    ]:
        got = ours(logits.clone(), State.of(special, histories))
        for row, history in enumerate(histories):
            text = torch.tensor([[t for t in history if t != stamp][-last:]], dtype=torch.long)
            assert torch.equal(got[[row]], theirs(text, logits[[row]]))


def test_a_transformers_processor_joins_the_stack(model):
    banned = transformers.NoBadWordsLogitsProcessor([model.tokenizer.encode(" next train")])
    results = model.transcribe_many([B, A], processors=[FromTransformers(banned)])
    train, weather = (result.text for result in results)
    assert "next" in train and "train" not in words(train)
    assert words(weather) == said("weather")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"logit_bias": {"Kubernetes rocks": 1}}, "single tokens"),
        ({"logit_bias": {10**6: 1}}, "ids from 0"),
        ({"logit_bias": "11"}, "TOKEN=BIAS"),
        ({"logit_bias": {11: float("nan")}}, "a bias is a number"),
        ({"hotwords": "x" * 101}, "at most"),
        ({"hotwords": 5}, "hotwords cannot be read"),
        ({"hotwords": "Jago", "stack": []}, "stack of your own"),
        ({"hotword_boost": 3}, "no hotwords"),
        ({"repeat_last_n": 3}, "no repeat_penalty"),
        ({"patience": 2}, "one beam"),
        ({"length_penalty": 0.5}, "one sequence"),
        ({"beam_size": 2, "temperature": 0.5}, "use best_of"),
        ({"best_of": 2, "temperature_increment_on_fallback": 0}, "greedy"),
    ],
)
def test_what_cannot_be_honoured_is_refused(model, options, message):
    with pytest.raises(OptionError, match=message):
        model.transcribe(B, **options)
