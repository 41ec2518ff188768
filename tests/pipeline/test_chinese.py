import random
from itertools import pairwise

import numpy as np
import pytest
import torch
from speech import RATE, checked, clip

import whisperdec
from whisperdec import Caption, OptionError, Options, Segment, Skipped, Word
from whisperdec.chinese import Characters, Orthography, convert, fold
from whisperdec.decoding.phrases import BanPhrases

MIXED = "他看著显著的头发, 裡面的软件干擾了 USB 皇后以后"
SIMPLIFIED = "他看着显著的头发, 里面的软件干扰了 USB 皇后以后"
TAIWAN = "他看著顯著的頭髮, 裡面的軟件干擾了 USB 皇后以後"
HONG_KONG = "他看着顯著的頭髮, 裏面的軟件干擾了 USB 皇后以後"
HAIR = "他的头发在裡面很干净"


@pytest.fixture(scope="module")
def tokenizer():
    return whisperdec.load_tokenizer("tiny")


@pytest.fixture
def orthography(tokenizer):
    return lambda **options: Orthography.of(Options(**options), tokenizer)


@pytest.mark.parametrize("source", [MIXED, SIMPLIFIED, TAIWAN, HONG_KONG])
@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ([None, "zh", "Mandarin", "zh-CN", "zh_hans", "zh-SG", "zh-Hans-HK"], SIMPLIFIED),
        (["zh-TW", "ZH_tw", "zh-Hant", "zh-Hant-CN", "en, zh-TW", "zh,zh-TW"], TAIWAN),
        (["zh-HK", "zh_Hant_HK", "zh-MO"], HONG_KONG),
    ],
)
def test_the_language_tag_chooses_the_characters(orthography, source, tags, expected):
    assert {orthography(language=tag).text(source, "zh") for tag in tags} == {expected}
    assert fold(source) == fold(expected)


def test_cantonese_is_traditional_unless_asked(orthography):
    assert orthography().text(MIXED, "yue") == HONG_KONG
    assert orthography(language="yue-Hans").text(MIXED, "yue") == SIMPLIFIED


def test_japanese_and_the_reference_preset_are_left_alone(orthography):
    for tag in None, "ja,zh-TW":
        assert orthography(language=tag).text("東京の学校で時間", "ja") == "東京の学校で時間"
    assert orthography(preset="reference").text(MIXED, "zh") == MIXED


@pytest.mark.parametrize(
    "options", [{"language": "zh-TW,zh-CN"}, {"language": "zh-TW", "preset": "reference"}]
)
def test_a_script_that_cannot_be_given_is_refused(orthography, options):
    with pytest.raises(OptionError, match="script"):
        orthography(**options)


def test_without_a_tag_the_script_is_that_of_the_prompt(orthography):
    assert orthography(initial_prompt="以下是繁體中文。").text(MIXED, "zh") == TAIWAN
    assert orthography(initial_prompt="以下是简体中文。").text(MIXED, "yue") == SIMPLIFIED
    assert (
        orthography(initial_prompt="以下是繁體", language="zh-CN").text(MIXED, "zh") == SIMPLIFIED
    )


def test_the_users_own_spellings_stay_as_typed(orthography):
    own = orthography(language="zh-TW", hotwords="台積電,于娜", prefix="这是")
    assert own.text("这是於娜在臺积电说话", "zh") == "这是于娜在台積電說話"


def test_words_are_converted_in_context_wherever_they_are_cut(orthography, tokenizer):
    rng, traditional = random.Random(0), orthography(language="zh-TW")
    opening, closing = map(tokenizer.special.timestamp, (0, 5))
    for _ in range(50):
        cuts = [0, *sorted(rng.sample(range(1, len(MIXED)), 15)), len(MIXED)]
        words = tuple(Word(MIXED[a:b], a, b, 1.0) for a, b in pairwise(cuts))
        tokens = opening, *tokenizer.encode(MIXED), closing
        segment = traditional.applied(Segment(0, 5, MIXED, tokens, words, "zh"), None)
        assert [w.word for w in segment.words] == [TAIWAN[w.start : w.end] for w in words]
        assert segment.text == TAIWAN
        assert segment.tokens == (opening, *tokenizer.encode(TAIWAN), closing)
    assert traditional.words([Word("发", 0, 1, 1.0)], "zh", before="头")[0].word == "髮"
    assert traditional.applied(Skipped(0, 1, "", MIXED), "zh").text == TAIWAN


def test_any_text_keeps_its_length():
    rng = random.Random(0)
    alphabet = [*map(chr, range(0x4E00, 0xA000)), *"\0\ud800 a\U00020000\uf900々" * 300]
    text = "".join(rng.choices(alphabet, k=20_000))
    assert {len(convert(text, each)) for each in Characters} == {len(text), len(fold(text))}


def test_a_ban_holds_in_both_scripts(model):
    (ban,) = (p for p in model.default_stack(ban="我们") if isinstance(p, BanPhrases))
    assert set(ban.phrases) == {"我们", "我們"}


def saying(model, text):
    """Options that make the model write `text`, since the samples hold no Chinese."""
    special = model.tokenizer.special
    script = [*model.tokenizer.encode(text), special.eot]

    def say(logits, state):
        for row, written in zip(logits, (state.text >= 0).sum(1), strict=True):
            row[: special.first_timestamp] = -torch.inf
            if written < len(script) - 1:
                row[special.first_timestamp + 1 :] = -torch.inf
            row[script[written]] = 100
        return logits

    return {"processors": [say]}


def test_live_captions_are_in_one_script(model):
    live = model.open_live(Options("zh-TW", **saying(model, HAIR)), RATE)
    captions = []
    for part in np.array_split(clip("train"), 4):
        live.feed.put(part)
        captions += [each for each in live.steps() if isinstance(each, Caption)]
    captions += [each for each in live.steps(flush=True) if isinstance(each, Caption)]
    assert any(not each.confirmed for each in captions)
    assert all(each.text in "他的頭髮在裡面很乾淨" for each in captions)
    assert "".join(each.text for each in captions if each.confirmed) == "他的頭髮在裡面很乾淨"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"language": "zh"}, "他的头发在里面很干净"),
        ({"language": "zh_Hant"}, "他的頭髮在裡面很乾淨"),
        ({"language": "ja"}, HAIR),
    ],
)
def test_a_transcript_is_in_one_script(model, options, expected):
    result = checked(model.transcribe(clip("train"), words=True, **options, **saying(model, HAIR)))
    assert result.text == expected
    assert model.tokenizer.decode(t for s in result.segments for t in s.tokens) == expected


@pytest.mark.parametrize("stop", ["干净", "乾淨"])
def test_a_stop_text_is_found_in_either_script(model, stop):
    result = model.transcribe(clip("train"), language="zh-TW", stop=stop, **saying(model, HAIR))
    assert result.text == "他的頭髮在裡面很"


def test_align_matches_the_other_script_and_keeps_the_users(model):
    line = "這個頭髮裡還沒乾淨"
    result = model.align(clip("train"), line, language="zh", **saying(model, "这个头发里还没干净"))
    assert result.text.strip() == line
