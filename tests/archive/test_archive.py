"""Finding the recordings, and getting past the bad ones."""

import errno
import io
import os
import shutil
import sys
from pathlib import Path

import pytest
import soundfile
from speech import RATE, SAMPLES, clip, join, silence

from whisperdec import Layout, Skipped, Transcript
from whisperdec.cli.console import report
from whisperdec.cli.paths import plan
from whisperdec.pipeline.recording.state import Recording
from whisperdec.records import NO_SPEECH

TRAIN, WEATHER = SAMPLES / "train.wav", SAMPLES / "weather.wav"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def planned(*inputs, files_from=None):
    targets = plan(inputs, "out", None, Layout(), files_from)
    return {target.source: str(target.paths[0]) for target in targets}


def touch(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_list_as_people_save_it(encoding, end):
    lines = ['"x/my café.wav"', "", "  y/a.wav\t", "y/a.wav", "-", ""]
    Path("list.txt").write_bytes(end.join(lines).encode(encoding))
    assert planned(files_from="list.txt") == {
        "x/my café.wav": "out/x/my café.srt",
        "y/a.wav": "out/y/a.srt",
        "./-": "out/-.srt",
    }


def test_listed_paths_stay_apart_and_inside_the_output_folder(monkeypatch, tmp_path):
    touch("work/talks/old/a.wav", os.fsdecode(b"work/caf\xe9.wav"))
    monkeypatch.chdir("work")
    listing = f"{tmp_path}/disk/x/a.wav\n../disk/y/a.wav\n./talks\n".encode() + b"caf\xe9.wav"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(listing)))
    assert list(planned(files_from="-").values()) == [
        "out/x/a.srt",
        "out/y/a.srt",
        "out/talks/old/a.srt",
        os.fsdecode(b"out/caf\xe9.srt"),
    ]


def test_a_list_longer_than_any_script():
    names = [f"{'archive' * 30}/{number}.wav" for number in range(10_000)]
    Path("list.txt").write_text("\n".join(names))
    assert list(planned(files_from="list.txt")) == names


def test_linked_folders_are_followed_but_not_round_in_circles():
    touch("talks/a.wav", "talks/._a.wav", "elsewhere/b.wav")
    Path("talks/more").symlink_to("../elsewhere")
    Path("elsewhere/back").symlink_to("../talks")
    os.mkfifo("talks/pipe.wav")
    assert planned("talks") == {"talks/a.wav": "out/a.srt", "talks/more/b.wav": "out/more/b.srt"}


def test_what_cannot_be_looked_into_fails_by_name(transcribe, monkeypatch):
    touch("talks/locked/a.wav")
    shutil.copy(TRAIN, "talks")
    Path("talks/disk").symlink_to("unplugged")

    def locking(method):  # Permissions would not stop root.
        def call(path, *arguments, **keywords):
            if path.name == "locked":
                raise PermissionError(errno.EACCES, "Permission denied")
            return method(path, *arguments, **keywords)

        return call

    for name in "iterdir", "open":
        monkeypatch.setattr(Path, name, locking(getattr(Path, name)))
    status, _, err = transcribe("talks", "-o", "out")
    assert (status, list(Path("out").iterdir())) == (1, [Path("out/train.srt")])
    assert err.splitlines() == [
        "whisperdec: cannot read talks/disk: No such file or directory",
        "whisperdec: cannot read talks/locked: Permission denied",
        "whisperdec: 1 done, 2 failed",
    ]


def test_outputs_that_cannot_be_written_fail_alone(transcribe):
    longest = "n" * 251 + ".wav"
    shutil.copy(TRAIN, longest)
    Path("out/weather.json").mkdir(parents=True)
    status, _, err = transcribe(longest, "n" * 300, WEATHER, TRAIN, "-o", "out", "-f", "json")
    assert status == 1
    assert [line.rpartition(": ")[2] for line in err.splitlines()] == [
        *["File name too long"] * 2,
        "Is a directory",
        "1 done, 3 failed",
    ]
    assert {path.name for path in Path("out").iterdir()} == {"train.json", "weather.json"}


def test_a_cut_file_keeps_its_start_and_is_reported_on_resuming_too(transcribe):
    Path("cut.wav").write_bytes(WEATHER.read_bytes()[:80_000])
    notice = "whisperdec: cut.wav: the file is cut short; the part that is there was read\n"
    call = "cut.wav", TRAIN, "-o", "out", "--resume"
    assert transcribe(*call) == (0, "", notice + "whisperdec: 2 done, 1 damaged\n")
    assert "weather" in Path("out/cut.srt").read_text()
    assert transcribe(*call)[2] == notice + "whisperdec: 0 done, 2 already done, 1 damaged\n"


def test_a_crash_is_pinned_on_its_file_and_no_line_comes_twice(transcribe, monkeypatch):
    soundfile.write("long.wav", join(*[clip("garden"), silence(1)] * 3), RATE)
    shutil.copy(TRAIN, "poison.wav")
    options = "-l", "en", "--batch-size", 2
    _, expected, _ = transcribe("long.wav", WEATHER, *options)
    give = Recording.give

    def crashing(recording, submit):
        if recording._audio.name == "poison.wav":
            raise MemoryError
        give(recording, submit)

    monkeypatch.setattr(Recording, "give", crashing)
    status, out, err = transcribe("long.wav", "poison.wav", WEATHER, *options)
    assert (status, out.replace("==> poison.wav <==\n", "")) == (1, expected)
    assert err.splitlines() == [
        "whisperdec: cannot transcribe poison.wav: MemoryError",
        "whisperdec: 2 done, 1 failed",
    ]


@pytest.mark.parametrize("name", ["a.wav", "link.wav", "list.txt"])
def test_a_trace_spares_the_inputs(transcribe, name):
    shutil.copy(TRAIN, "a.wav")
    os.link("a.wav", "link.wav")
    Path("list.txt").write_text("a.wav")
    status, _, err = transcribe("--files-from", "list.txt", "--trace", name)
    assert (status, "is an input" in err) == (2, True)
    assert Path("a.wav").read_bytes() == TRAIN.read_bytes()


def test_a_skipped_span_names_its_channel(capsys):
    spans = Skipped(0, 2, NO_SPEECH, channel=1), Skipped(3, 4, "a loop", channel=2)
    report("call.wav", Transcript((), None, 5, spans))
    assert capsys.readouterr().err.splitlines() == [
        "whisperdec: call.wav: skipped 2.0 s of sound without speech in channel 1",
        "whisperdec: call.wav: skipped 3.0-4.0 s in channel 2 (a loop)",
    ]
