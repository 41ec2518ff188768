"""Users' text files, in whatever encoding they were saved."""

import json
import random
import shutil
from pathlib import Path

import pytest
from speech import SAMPLES

from whisperdec import Options, Segment, TextError, Transcript
from whisperdec.files.textfile import decoded

WESTERN = "Zoë José Ñuño Þórður Jääskeläinen Bjørn É Ää Œuvre João Straße “so” l’été €5 … « à »"
WORLD = WESTERN + " ♪ 🚂 雨 Иван Nguyễn हिन्दी Ã©"
LINE = "The next train to Londön leaves early in the morning."


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_a_few_names_are_enough(encoding):
    rng, names = random.Random(0), (WESTERN if encoding == "cp1252" else WORLD).split()
    for text in [*names, *("\r\n".join(rng.sample(names, rng.randint(2, 6))) for _ in range(100))]:
        assert decoded(text.encode(encoding), "names.txt") == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Иван\nПётр", "cp1251"), ("Γιώργος", "cp1253"), ("北京大学", "gbk"), ("Ann", "utf-16-be")],
)
def test_another_encoding_must_be_named(tmp_path, text, encoding):
    (path := tmp_path / "names.txt").write_text(text, encoding)
    with pytest.raises(TextError, match="--encoding"):
        Options(hotwords_file=path)
    assert Options(hotwords_file=path, encoding=encoding).hotwords == tuple(text.split())


def test_damaged_utf8_is_not_taken_for_windows_1252():
    with pytest.raises(TextError, match="not text in UTF-8"):
        decoded("café crème".encode() + b"\xe9", "names.txt")


@pytest.mark.parametrize(
    ("encoding", "flags"), [("utf-16", []), ("cp1252", []), ("cp850", ["--encoding", "cp850"])]
)
def test_every_command_reads_them(run, encoding, flags):
    def output(*command):
        status, out, err = run(*command, *flags)
        assert (status, err) == (0, "")
        return out

    shutil.copy(SAMPLES / "train.wav", "Zoë.wav")
    saved = Transcript((Segment(0, 1, LINE),), "en", 1).render("json")
    for name, text in {"a.txt": LINE, "list.txt": "Zoë.wav", "a.json": saved}.items():
        Path(name).write_text(text, encoding)
    assert LINE in output("align", "Zoë.wav", "a.txt", "-m", "tiny")
    assert LINE in output("export", "a.json", "-f", "txt")
    assert "train" in output("transcribe", "--files-from", "list.txt", "-m", "tiny")
    score = output("score", "Zoë.wav", "--text-file", "a.txt", "-m", "tiny", "-f", "json")
    assert "".join(token["text"] for token in json.loads(score)["tokens"]).strip() == LINE


def test_python_takes_an_encoding(model, tmp_path):
    (path := tmp_path / "a.txt").write_text(LINE, "cp850")
    assert model.align(SAMPLES / "train.wav", path, encoding="cp850").text.strip() == LINE
    score = model.score(SAMPLES / "train.wav", path, encoding="cp850")
    assert score == model.score(SAMPLES / "train.wav", LINE)
