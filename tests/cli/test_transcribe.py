import os
import pty
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pysubs2
import pytest
import soundfile
import typer
from speech import SAMPLES, chords, said, silence, words

from whisperdec import Options, Transcript
from whisperdec.cli.flags import with_flags

TRAIN, WEATHER = SAMPLES / "train.wav", SAMPLES / "weather.wav"
COMMAND = [sys.executable, "-m", "whisperdec"]


def spoken(path):
    return words(*(cue.plaintext for cue in pysubs2.load(str(path))))


def test_timed_lines(transcribe):
    status, out, err = transcribe(TRAIN)
    assert (status, err) == (0, "")
    assert out.startswith("[00:00.")
    assert words(out.partition("]")[2]) == said("train")


def test_timed_lines_for_words(transcribe):
    _, *lines = transcribe(TRAIN, "--words")[1].splitlines()
    assert [words(line.partition("]")[2]) for line in lines] == [[word] for word in said("train")]


def test_skipped_sound_is_reported(transcribe, tmp_path):
    soundfile.write(tmp_path / "music.wav", chords(5), 16_000)
    message = "whisperdec: music.wav: skipped 5.0 s of sound without speech\n"
    assert transcribe("music.wav") == (0, "", message)


def test_a_format_on_standard_output(transcribe):
    assert words(transcribe(TRAIN, "-f", "txt")[1]) == said("train")


def test_one_file_named_by_its_extension(transcribe, tmp_path):
    assert transcribe(TRAIN, "-o", "new/talk.vtt") == (0, "", "")
    assert spoken(tmp_path / "new/talk.vtt") == said("train")


def test_silence_gives_valid_empty_subtitles(transcribe, tmp_path):
    soundfile.write(tmp_path / "quiet.wav", silence(3), 16_000)
    assert transcribe("quiet.wav", "-f", "vtt")[1].split() == ["WEBVTT"]


def test_folders_are_mirrored_and_clashing_names_kept_apart(transcribe, tmp_path):
    (tmp_path / "talks/old").mkdir(parents=True)
    (tmp_path / "talks/notes.txt").touch()
    for name, source in {"a.wav": TRAIN, "a.mp3": WEATHER, "old/a.wav": WEATHER}.items():
        shutil.copyfile(source, tmp_path / "talks" / name)
    shutil.copyfile(WEATHER, tmp_path / "a.wav")
    assert transcribe("talks", "a.wav", "-o", "out", "-f", "srt,json")[0] == 0
    out = tmp_path / "out"
    assert {str(path.relative_to(out)): spoken(path) for path in out.rglob("*.srt")} == {
        "a.mp3.srt": said("weather"),
        "a.wav.srt": said("train"),
        "a.wav-2.srt": said("weather"),
        "old/a.srt": said("weather"),
    }
    assert words(Transcript.load(out / "old/a.json").text) == said("weather")


def test_bad_files_do_not_stop_the_rest(transcribe, tmp_path):
    (tmp_path / "junk.mp3").write_bytes(b"junk" * 500)
    status, _, err = transcribe(TRAIN, "junk.mp3", "missing.wav", WEATHER, "-o", "out")
    assert status == 1
    assert ["junk.mp3" in err.splitlines()[0], "missing.wav" in err.splitlines()[1]] == [True] * 2
    assert err.splitlines()[2:] == ["whisperdec: 2 done, 2 failed"]
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"train.srt", "weather.srt"}


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["missing.wav"], 1, "missing.wav"),
        ([TRAIN, "-m", "smal"], 1, "did you mean small"),
        ([TRAIN, "-l", "elvish"], 2, "elvish"),
        ([TRAIN, "-f", "doc"], 2, "unknown format"),
        ([TRAIN, "-o", "talk.doc"], 2, "talk.doc"),
        ([TRAIN, "-o", "talk.srt", "-f", "vtt"], 2, "does not match"),
        ([TRAIN, WEATHER, "-o", "talk.srt"], 2, "folder"),
        ([TRAIN, WEATHER, "-f", "srt"], 2, "folder"),
        ([TRAIN, "-o", TRAIN, "-f", "srt"], 2, "is an input"),
        ([TRAIN, "-o", TRAIN / "out"], 1, "not a folder"),
        ([TRAIN, "--max-line-width", "20"], 2, "subtitle format"),
        ([TRAIN, "--device", "abacus"], 2, "abacus"),
        ([TRAIN, "--batch-size", "0"], 2, "batch_size"),
        ([], 2, "name a recording"),
        (["--files-from", "missing.txt"], 1, "missing.txt"),
        (["--files-from", TRAIN], 1, "is not text"),
        (["-", "--files-from", "-"], 2, "both a list and a recording"),
        ([TRAIN, "--encoding", "cp1252"], 2, "outputs are always UTF-8"),
        (["--files-from", TRAIN, "--encoding", "runes"], 2, "unknown encoding"),
        ([TRAIN, "--resume"], 2, "give -o"),
        ([TRAIN, "-o", "/dev/null", "-f", "srt", "--resume"], 2, "device"),
        ([TRAIN, "-o", "talk.srt", "--trace", "./talk.srt"], 2, "would overwrite talk.srt"),
        ([TRAIN, "--workers", "2", "--trace", "steps.jsonl"], 2, "trace cannot be honoured"),
        ([TRAIN, "--workers", "2", "--device", "cuda:1"], 2, "its own GPU"),
        (["-", "--workers", "2"], 2, "take files"),
    ],
)
def test_mistakes_get_one_line(transcribe, arguments, status, message):
    code, out, err = transcribe(*arguments)
    assert (code, out, len(err.splitlines())) == (status, "", 1)
    assert message in err


def test_export_gives_what_transcribe_would_have(transcribe, run, tmp_path):
    layout = "--max-line-width", "20", "--highlight-words"
    transcribe(WEATHER, "-o", ".", "-f", "json,srt", *layout)
    assert run("export", "weather.json", *layout) == (0, (tmp_path / "weather.srt").read_text(), "")


@pytest.mark.parametrize(
    "arguments", [["--help"], ["transcribe", "--help"], ["export", "saved.json"]]
)
def test_torch_stays_out_of_help_and_export(arguments, tmp_path):
    Transcript((), None, 1.0).save(tmp_path / "saved.json")
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True)
    assert "whisperdec.cli" in done.stderr
    assert "torch" not in done.stderr
    assert not re.search(r"\bray\b", done.stderr)


def test_audio_from_a_pipe_with_progress_on_a_terminal():
    terminal, stderr = pty.openpty()
    command = [*COMMAND, "transcribe", "-", "-m", "tiny", "-f", "txt"]
    env = os.environ | {"TERM": "xterm"}
    done = subprocess.run(
        command, input=TRAIN.read_bytes(), stdout=subprocess.PIPE, stderr=stderr, env=env
    )
    os.close(stderr)
    shown = b""
    with suppress(OSError), os.fdopen(terminal, "rb", buffering=0) as screen:
        while more := screen.read(4096):
            shown += more
    assert words(done.stdout.decode()) == said("train")
    assert b"100%" in shown


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*COMMAND, "transcribe", TRAIN, "-m", "tiny"], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert done.stderr == b""


@pytest.mark.parametrize("command", ["transcribe", "align", "listen", "serve", "export", "score"])
def test_help_cuts_no_name_short_and_has_examples(command):
    call = [sys.executable, "-m", "whisperdec", command, "--help"]
    shown = subprocess.check_output(call, env=os.environ | {"COLUMNS": "90"}, encoding="utf-8")
    assert "…" not in shown
    assert f"Examples: whisperdec {command}" in " ".join(shown.split())


def test_a_flag_with_three_states():
    seen, app = [], typer.Typer()

    @app.command()
    @with_flags
    def command(options: Options):
        seen.append(options.condition_on_previous_text)

    for flags in [], ["--condition-on-previous-text"], ["--no-condition-on-previous-text"]:
        app(flags, standalone_mode=False)
    assert seen == [None, True, False]


def test_the_shell_completes_commands_flags_and_choices():
    def completed(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        env = os.environ | words | {"_WHISPERDEC_COMPLETE": "complete_bash"}
        script = Path(sys.executable).with_name("whisperdec")
        return subprocess.check_output([script], env=env, text=True).split()

    assert completed("whisperdec tra") == ["transcribe"]
    assert completed("whisperdec transcribe --pres") == ["--preset"]
    assert completed("whisperdec transcribe --preset a") == ["accurate"]
