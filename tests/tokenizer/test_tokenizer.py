import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from hypothesis import example, given, settings
from hypothesis import strategies as st
from whisper import tokenizer as reference

from whisperdec.errors import ModelError, OptionError
from whisperdec.tokenizer import LANGUAGES, SpecialTokens, Tokenizer, language_code
from whisperdec.tokenizer.bpe import merge
from whisperdec.wordbreak import split_words

ENGLISH, MULTILINGUAL, V3 = 51864, 51865, 51866
quick = settings(max_examples=200, deadline=None, derandomize=True, database=None)
vocabularies = pytest.mark.parametrize("size", [ENGLISH, MULTILINGUAL])
families = pytest.mark.parametrize("size", [ENGLISH, MULTILINGUAL, V3])

FRAGMENTS = [
    *" \n\t\r\x1c\x85\xa0\u3000\ufeff\u0301.,!?-—(«»“”「」。¿'\"&",
    *("  ", "'s", "'LL", "'re", " the", "ing", "aaaa", "3.50", "٣", "<|en|>", "<|endoftext|>"),
    *("你好", "鬱", "ちょっと", "한국어", "น้ำแข็ง", "हिन्दी", "👨‍👩‍👧", "é"),
]
# Libraries built on different Unicode versions disagree about the newest characters.
assigned = st.characters(exclude_categories=["Cn", "Cs"])
texts = st.lists(st.sampled_from(FRAGMENTS) | st.text(assigned, max_size=6)).map("".join)


def checkpoint_file(size, name):
    repo = "openai/whisper-tiny.en" if size == ENGLISH else "openai/whisper-tiny"
    try:
        return Path(hf_hub_download(repo, name, local_files_only=True))
    except LocalEntryNotFoundError:
        return Path(hf_hub_download(repo, name))


@cache
def ours(size=MULTILINGUAL):
    return Tokenizer.from_folder(checkpoint_file(size, "vocab.json").parent, size)


def theirs(size=MULTILINGUAL):
    return reference.get_tokenizer(size != ENGLISH, num_languages=100 if size == V3 else 99)


def token_lists(size=MULTILINGUAL):
    """Mostly single bytes, which make broken characters likely."""
    return st.lists(st.integers(0, 255) | st.integers(0, size - 1), max_size=20)


@vocabularies
@quick
@given(text=texts)
@example(text="lone \ud800 and paired \ud83d\ude00 surrogates")
def test_encoding_equals_tiktoken(size, text):
    assert ours(size).encode(text) == theirs(size).encoding.encode_ordinary(text)


@vocabularies
@quick
@given(text=texts | st.text())
def test_any_text_round_trips(size, text):
    assert ours(size).decode(ours(size).encode(text)) == text


@families
def test_every_token_has_tiktokens_bytes(size):
    assert [ours(size).token_bytes(token, special=True) for token in range(size)] == (
        theirs(size).encoding.decode_tokens_bytes(range(size))
    )


def test_a_long_word_takes_linear_work():
    class Counting(dict):
        lookups = 0

        def get(self, key):
            self.lookups += 1
            return super().get(key)

    ids = Counting({"a": 0, "aa": 1, "aaaa": 2})
    assert merge("a" * 20_001, ids) == [2] * 5_000 + [0]
    assert ids.lookups < 3 * 20_001


def test_a_long_word_equals_tiktoken():
    word = "antidisestablishment" * 200
    assert ours().encode(word) == theirs().encode(word)


def test_special_spellings_stay_text():
    text = "<|endoftext|><|startoftranscript|><|en|><|0.00|>"
    assert max(ours().encode(text)) < ours().special.eot


def test_start_token_and_leading_space():
    hello = ours().encode(" Hello")
    assert ours().encode("Hello", leading_space=True) == hello
    assert ours().encode("  Hello", leading_space=True, start=True) == [ours().special.sot, *hello]
    assert ours().encode("", leading_space=True) == []


def test_specials_are_dropped_or_spelled():
    special = ours().special
    tokens = [*special.start_sequence("de", "translate"), special.timestamp(1.5)]
    tokens += [*ours().encode(" Hi"), special.eot]
    assert ours().decode(tokens) == " Hi"
    assert ours().decode(tokens, special=True) == (
        "<|startoftranscript|><|de|><|translate|><|1.50|> Hi<|endoftext|>"
    )


@pytest.mark.parametrize("token", [-1, MULTILINGUAL])
def test_ids_outside_the_vocabulary_are_refused(token):
    with pytest.raises(ValueError, match="outside the vocabulary"):
        ours().decode([token])


def test_a_character_split_across_tokens_arrives_whole():
    tokens = ours().encode("鬱")
    stream = ours().stream()
    assert len(tokens) > 1
    assert [stream.push(token) for token in tokens] == [""] * (len(tokens) - 1) + ["鬱"]
    assert ours().decode([tokens[0], ours().special.timestamp(1), *tokens[1:]]) == "鬱"
    assert ours().split_words(tokens * 2, "zh") == [("鬱", len(tokens))] * 2
    assert ours().decode(tokens[:-1]) == "\ufffd"


@quick
@given(tokens=token_lists())
def test_streaming_equals_decoding_at_once(tokens):
    stream = ours().stream()
    assert "".join(map(stream.push, tokens)) + stream.finish() == ours().decode(tokens)


@families
def test_special_ids_equal_the_references(size):
    special, expected = SpecialTokens(size), theirs(size)
    for name in ("eot", "sot", "translate", "transcribe", "no_speech", "no_timestamps"):
        assert getattr(special, name) == getattr(expected, name)
    assert (special.start_of_lm, special.start_of_prev) == (expected.sot_lm, expected.sot_prev)
    assert special.first_timestamp == expected.timestamp_begin
    assert special.start_sequence("en", "transcribe") == list(expected.sot_sequence)
    assert [*map(special.language_token, special.languages)] == sorted(expected.all_language_tokens)
    assert ours(size).symbol_tokens == expected.non_speech_tokens
    assert [ours(size).blank] == expected.encode(" ")


def test_timestamps_convert_both_ways_and_stay_in_the_window():
    special = SpecialTokens(V3)
    stamps = range(special.first_timestamp, V3)
    assert [special.timestamp(special.seconds(token)) for token in stamps] == list(stamps)
    assert special.seconds(special.timestamp(0.705)) == 0.7
    assert (special.timestamp(-1), special.timestamp(31)) == (stamps[0], stamps[-1])


def test_impossible_special_tokens_are_refused():
    with pytest.raises(ModelError, match="32000"):
        SpecialTokens(32000)
    with pytest.raises(OptionError, match="large-v3"):
        SpecialTokens(MULTILINGUAL).language_token("yue")
    with pytest.raises(OptionError, match="task"):
        SpecialTokens(V3).start_sequence("en", "summarise")


def test_languages_equal_the_references():
    assert list(LANGUAGES.items()) == list(reference.LANGUAGES.items())
    for name, code in reference.TO_LANGUAGE_CODE.items():
        assert language_code(name.title()) == language_code(code.upper()) == code


@pytest.mark.parametrize(
    ("given_name", "advice"), [("Germn", "'german'"), ("pt-BR", "'pt'"), ("", "give a code")]
)
def test_an_unknown_language_gets_advice(given_name, advice):
    with pytest.raises(OptionError, match=advice):
        language_code(given_name)


@pytest.mark.parametrize(
    ("language", "words"),
    [
        ("en", " I| don't| owe| $3.50,| a| well-known| sum."),
        ("en", ' He| said,| "Go| (now)!"| R| &| D—|then...'),
        ("en", " - Yes.| - No. "),
        ("es", " ¿Qué?| ¡Sí!"),
        ("fr", " Il| dit :| « Bonjour ! »| Voila\u0300."),
        ("de", " Er| sagte| „Hallo“| und| »Tschüss«."),
        ("ru", " Это —| дом."),
        ("zh", "我|用|iPhone| 15，|“很|好”。|OK，|Go"),
        ("ja", "ちょっ|と、|「コー|ヒー」|を|時々。"),
        ("th", "น้ำ|แข็|ง| ที่|มา"),
        ("ko", " 大韓民國은| 나라다."),
        ("hi", " हिन्दी| भाषा।"),
    ],
)
def test_word_boundaries(language, words):
    expected = words.split("|")
    assert split_words("".join(expected), language) == expected
    pieces = [ours().encode(word) for word in expected]
    tokens = [token for piece in pieces for token in piece]
    assert ours().split_words(tokens, language) == [*zip(expected, map(len, pieces), strict=True)]


@quick
@given(text=texts | st.text())
def test_words_join_to_the_text(text):
    words = split_words(text)
    assert "".join(words) == text
    assert all(words)


@quick
@given(data=st.data(), language=st.sampled_from(["en", "ko", None]))
def test_each_word_is_the_text_of_its_own_tokens(data, language):
    tokens = data.draw(token_lists() | texts.map(ours().encode))
    words = ours().split_words(tokens, language)
    assert "".join(text for text, _ in words) == ours().decode(tokens)
    assert sum(count for _, count in words) == len(tokens)
    for text, count in words:
        assert count > 0
        assert ours().decode(tokens[:count]) == text
        tokens = tokens[count:]


def test_tokenizer_json_alone_is_enough(tmp_path):
    (tmp_path / "tokenizer.json").symlink_to(checkpoint_file(MULTILINGUAL, "tokenizer.json"))
    text = "Grüße aus 東京"
    assert Tokenizer.from_folder(tmp_path, MULTILINGUAL).encode(text) == ours().encode(text)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("config.json", "{}", "neither"),
        ("vocab.json", '{"a": ', "damaged"),
        ("vocab.json", "[]", "damaged"),
        ("tokenizer.json", "{}", "damaged"),
        ("vocab.json", json.dumps({"a": 0}), "50257 text tokens"),
    ],
)
def test_an_unreadable_vocabulary_is_a_model_error(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(ModelError, match=cause):
        Tokenizer.from_folder(tmp_path, MULTILINGUAL)


@pytest.mark.parametrize(("files", "model"), [(ENGLISH, MULTILINGUAL), (MULTILINGUAL, ENGLISH)])
def test_the_other_familys_vocabulary_is_refused(files, model):
    with pytest.raises(ModelError, match="text tokens"):
        Tokenizer.from_folder(checkpoint_file(files, "vocab.json").parent, model)


def test_no_numeric_library_is_imported():
    script = "import sys, whisperdec.tokenizer; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "numpy", "numba"} & set(modules)
