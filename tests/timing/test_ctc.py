import sys

import numpy as np
import pytest
import torch
from speech import checked, clip, join, seconds, silence, text

from whisperdec import ModelError, OptionError
from whisperdec.pipeline.window import language
from whisperdec.timing.alphabet import Alphabet
from whisperdec.timing.ctc import import_torchaudio, sharpen
from whisperdec.timing.voice import Voice
from whisperdec.timing.words import TimedWord

LETTERS = ["<pad>", "|", "'", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ"]
ALPHABET = Alphabet({letter: id for id, letter in enumerate(LETTERS)}, blank=0)


@pytest.fixture
def torchaudio():
    try:
        return import_torchaudio()
    except ModelError as error:
        pytest.skip(str(error))


def words_of(transcript):
    return [word for segment in checked(transcript).segments for word in segment.words]


def sharpened(frames, *words):
    """Spans of frames for (word, start, end), where each character of `frames` is heard in turn."""
    heard = torch.tensor([LETTERS.index(c) if c in LETTERS else 0 for c in frames])
    logprobs = (20.0 * torch.eye(len(LETTERS))[heard]).log_softmax(1)
    voiced = np.array([float(c != " ") for c in frames])
    voice = Voice(0.5 - 9 * voiced, voiced, np.zeros(len(frames)), spectrum=None, encoded=None)
    spoken = [TimedWord(word, (0,), (True,), 1.0, a / 50, b / 50) for word, a, b in words]
    timed = sharpen(spoken, logprobs, ALPHABET, voice)
    return [(round(word.start * 50), round(word.end * 50)) for word in timed]


@pytest.mark.parametrize(
    ("word", "letters"),
    [
        (" Don’t,", "DON'T"),
        (" café", "CAFE"),
        (" Straße", "STRASSE"),
        (" well-known", "WELLKNOWN"),
        *((word, "") for word in (" 1984", " B52", " R&D", " $", " мир", "東", " …")),
    ],
)
def test_spelling(word, letters):
    assert "".join(LETTERS[id] for id in ALPHABET.spell(word)) == letters


def test_words_grow_to_their_sound_and_leave_the_pause(torchaudio):
    assert sharpened("  ..G.O.|.     ..O.N..|  ", ("go", 0, 3), ("on", 3, 9)) == [(2, 10), (15, 23)]


def test_a_number_keeps_its_times(torchaudio):
    spans = sharpened("G.O|..T.E.N..|O.N|", ("go", 0, 2), ("10", 5, 12), ("on", 12, 14))
    assert spans == [(0, 5), (5, 12), (12, 18)]


def test_a_number_gives_way_to_its_neighbours_letters(torchaudio):
    spans = sharpened("G.O|..T.E.N..|O.N|", ("go", 0, 1), ("10", 1, 17), ("on", 17, 18))
    assert spans == [(0, 3), (3, 14), (14, 18)]


def test_more_letters_than_frames(torchaudio):
    assert sharpened("A.B.", ("far", 0, 1), ("too", 1, 2)) == [(0, 1), (1, 2)]


def test_the_text_stays_and_the_pause_belongs_to_no_word(model, torchaudio):
    audio, pause = join(clip("train"), silence(1.5), clip("weather")), seconds(clip("train"))
    state = torch.get_rng_state()
    sharp = words_of(model.transcribe(audio, aligner="ctc"))
    assert torch.equal(torch.get_rng_state(), state)
    plain = words_of(model.transcribe(audio, words=True))
    assert [word.word for word in sharp] == [word.word for word in plain]
    assert sharp != plain
    assert [word.start for word in sharp] == pytest.approx([w.start for w in plain], abs=0.5)
    assert (sharp[9].word, sharp[9].start) == (" morning.", pytest.approx(2.52, abs=0.05))
    assert all(word.end <= pause + 0.1 or word.start >= pause + 1.4 for word in sharp)


def test_aligning_a_script(model, torchaudio):
    sharp = model.align(clip("train"), text("train"), aligner="ctc")
    assert sharp.text == " " + text("train")
    assert words_of(sharp) != words_of(model.align(clip("train"), text("train")))


def test_a_given_language_other_than_english_is_refused(model):
    with pytest.raises(OptionError, match="only English"):
        model.transcribe(clip("train"), aligner="ctc", language="de")


def test_a_detected_language_other_than_english_keeps_its_times(model, torchaudio, monkeypatch):
    # The samples are English, so the decoder is still told that.
    special = model.tokenizer.special
    english = special.start_sequence("en", "transcribe")
    monkeypatch.setattr(type(special), "start_sequence", lambda *_: english.copy())
    monkeypatch.setattr(language, "counted", lambda *_: (language.Vote("de", 1.0),))
    result = model.transcribe(clip("train"), aligner="ctc")
    assert result.segments == model.transcribe(clip("train"), words=True).segments
    assert ["'de' keeps its attention times" in notice for notice in result.notices] == [True]


def test_without_torchaudio_the_error_says_what_to_install(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "torchaudio", None)
    with pytest.raises(ModelError, match=r"pip install .*torchaudio"):
        model.transcribe(clip("train"), aligner="ctc", aligner_model="any/checkpoint")
