"""Standard streams that are closed, and text that would command a terminal."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from speech import SAMPLES, text

from whisperdec import Segment, Transcript

COMMAND = [sys.executable, "-m", "whisperdec"]
ESCAPES = "\x1b]0;title\x07\x9b2J"


def closing(redirections, *arguments):
    shell = ["sh", "-c", f'exec "$@" {redirections}', "sh"]
    return subprocess.run([*shell, *COMMAND, *arguments], capture_output=True, text=True)


@pytest.fixture(autouse=True)
def desk(run):
    Path("cut.wav").write_bytes((SAMPLES / "weather.wav").read_bytes()[:80_000])
    Transcript((Segment(0, 1, " Hello."),), "en", 1).save("a.json")


def test_a_transcript_is_written_with_all_three_closed():
    assert closing("<&- >&- 2>&-", "transcribe", "cut.wav", "-mtiny", "-oa.txt").returncode == 0
    assert Path("a.txt").read_text().startswith("Tomorrow")


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-"])
@pytest.mark.parametrize("command", ["--help", "export a.json", "export a.json -o a.srt"])
def test_a_closed_stream_is_no_error(closed, command):
    done = closing(closed, *command.split())
    assert (done.returncode, done.stderr) == (0, "")


def test_messages_never_stray_into_the_output():
    done = closing("2>&-", "export", "missing.json")
    assert (done.returncode, done.stdout) == (1, "")


def test_closed_input_is_empty():
    done = closing("<&-", "transcribe", "--files-from", "-")
    assert (done.returncode, "name a recording" in done.stderr) == (2, True)


def test_a_run_outlasts_the_reader_of_its_messages():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "transcribe", "cut.wav", "-mtiny", "-oa.txt"], stderr=writer)
    os.close(writer)
    assert done.returncode == 0
    assert Path("a.txt").read_text().startswith("Tomorrow")


@pytest.mark.parametrize(
    "command",
    [
        "transcribe {}.wav cut.wav -m tiny",
        "transcribe {}.mp3 -m tiny",
        "detect-language {}.wav -m tiny",
        "detect-language {}.wav -m tiny -f json",
        "convert tiny -o {}.safetensors",
        "align {}.wav a.srt -m tiny",
        "align {}.wav a.srt -m tiny -f json",
        "export a.json {}.json",
        "export a.json --{}",
    ],
)
def test_escape_codes_do_not_reach_the_terminal(run, command):
    shutil.copy(SAMPLES / "train.wav", f"{ESCAPES}.wav")
    Path("a.srt").write_text(f"1\n00:00:01,000 --> 00:00:02,000\n{text('train')}{ESCAPES}", "utf-8")
    _, out, err = run(*command.format(ESCAPES).split())
    assert "title" in out + err
    assert not {"\x1b", "\x07", "\x9b"} & set(out + err)
    if command.startswith("detect") and command.endswith("json"):
        assert json.loads(out)["audio"] == f"{ESCAPES}.wav"
