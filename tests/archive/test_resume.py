"""Runs that are killed, interrupted or out of room, and what `--resume` makes of them."""

import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from speech import RATE, SAMPLES, clip, join, silence

from whisperdec.archive.journal import Journal
from whisperdec.files import provenance
from whisperdec.model.checkpoints.hub import cache_folder
from whisperdec.pipeline.recording.windowed import Windowed

COMMAND = [sys.executable, "-m", "whisperdec", "transcribe", "-m", "tiny"]


def talk(rounds):
    return join(*[clip("garden"), silence(1), clip("weather"), silence(1), clip("train")] * rounds)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def journals():
    return set(cache_folder().glob("resume/*.pieces"))


def wait_for_pieces(process, before, count=2):
    """The journal of the first recording that gets that far."""
    while process.poll() is None:
        for journal in journals() - before:
            with suppress(FileNotFoundError):
                if journal.read_text().count("\n") >= count:
                    return journal
        time.sleep(0.01)
    pytest.fail("the command ended first")


@pytest.fixture
def talks(tmp_path):
    (tmp_path / "talks").mkdir()
    shutil.copy(SAMPLES / "train.wav", tmp_path / "talks/a.wav")
    shutil.copy(SAMPLES / "weather.wav", tmp_path / "talks/c.wav")


@pytest.fixture
def windows(monkeypatch):
    """The end of each window that this process decodes."""
    ends, job = [], Windowed._job
    monkeypatch.setattr(Windowed, "_job", lambda *given: ends.append(given[1].end) or job(*given))
    return ends


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_carries_on_inside_a_recording(transcribe, talks, windows, stop):
    soundfile.write("talks/b.wav", talk(5), RATE)
    call = ["talks", "-f", "srt,json", "--batch-size", "1", "-o"]
    transcribe(*call, "whole")
    all_windows, whole, before = len(windows), contents("whole"), journals()

    with subprocess.Popen([*COMMAND, *call, "out"], stderr=subprocess.PIPE, text=True) as process:
        journal = wait_for_pieces(process, before)
        process.send_signal(stop)
        said = process.stderr.read()
    if stop == signal.SIGINT:
        assert process.returncode == 130
        assert said == "whisperdec: stopped with 1 done, 2 left; add --resume to carry on\n"
    assert contents("out") == {name: whole[name] for name in ("a.srt", "a.json")}

    with journal.open("a") as file:
        file.write("\n" + journal.read_text()[1:100])
    windows.clear()
    assert transcribe(*call, "out", "--resume") == (0, "", "whisperdec: 2 done, 1 already done\n")
    assert contents("out") == whole
    assert len(windows) <= all_windows - 3
    assert journals() == before


@pytest.mark.parametrize("options", [["--split-channels"], ["--condition-on-previous-text"]])
def test_pieces_hold_all_that_later_windows_need(transcribe, windows, monkeypatch, options):
    soundfile.write("call.wav", np.stack([talk(2), talk(2) / 2], axis=1), RATE)
    whole = transcribe("call.wav", *options, "-o", "whole.json")
    all_windows, add_result = len(windows), Journal.add_result

    def interrupting(journal, number, result):
        add_result(journal, number, result)
        if number == all_windows - 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(Journal, "add_result", interrupting)
    assert transcribe("call.wav", *options, "-o", "call.json")[0] == 130
    windows.clear()
    assert transcribe("call.wav", *options, "-o", "call.json", "--resume") == whole
    assert (len(windows), Path("call.json").read_text()) == (1, Path("whole.json").read_text())


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_stops_the_run(transcribe, talks):
    shutil.copy("talks/a.wav", "talks/b.wav")
    Path("out").mkdir()
    Path("out/b.srt").symlink_to("/dev/full")
    status, _, err = transcribe("talks", "-o", "out")
    assert (status, Path("out/c.srt").exists()) == (1, False)
    assert err.splitlines() == [
        "whisperdec: out/b.srt: No space left on device",
        "whisperdec: stopped with 1 done, 2 left; add --resume to carry on",
    ]
    Path("out/b.srt").unlink()
    assert transcribe("talks", "-o", "out", "--resume")[2] == "whisperdec: 2 done, 1 already done\n"


def test_what_counts_as_done(transcribe, talks, model):
    def redone(*flags):
        before = {path.name: path.stat().st_ino for path in Path("out").iterdir()}
        assert transcribe("talks", "-o", "out", "--resume", *flags)[0] == 0
        return {p.name for p in Path("out").iterdir() if p.stat().st_ino != before.get(p.name)}

    transcribe("talks", "-o", "out")
    assert redone("--batch-size", 3, "--threads", torch.get_num_threads()) == set()
    Path("out/a.srt").unlink()
    assert redone() == {"a.srt"}
    shutil.copy("talks/a.wav", "talks/c.wav")
    assert redone() == {"c.srt"}
    assert redone("-f", "srt,vtt") == {"a.vtt", "c.vtt"}
    flags = []
    precision = "float32" if model.precision == "int8" else "bfloat16"
    for change in ["--max-line-width", 20], ["-l", "en"], ["--precision", precision]:
        flags += change
        assert redone(*flags) == {"a.srt", "c.srt"}


def test_an_edited_output_is_kept_whatever_the_settings(transcribe, talks):
    transcribe("talks/a.wav", "-o", "out")
    Path("out/a.srt").write_text("corrected")
    status, _, err = transcribe("talks/a.wav", "-o", "out", "-f", "srt,txt", "-l", "en", "--resume")
    assert (status, "out/a.srt: kept, since it was edited" in err) == (0, True)
    assert (Path("out/a.srt").read_text(), Path("out/a.txt").exists()) == ("corrected", True)


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_edits_are_kept_wherever_the_folder_goes(transcribe, talks, windows, move):
    transcribe("talks", "-o", "talks")
    Path("talks/a.srt").write_text("corrected")
    move("talks", "moved")
    before = contents("moved")
    windows.clear()
    status, _, err = transcribe("moved", "-o", "moved", "--resume")
    assert (status, contents("moved"), windows) == (0, before, [])
    assert err.startswith("whisperdec: moved/a.srt: kept, since it was edited")
    assert err.splitlines()[1:] == ["whisperdec: 0 done, 2 already done"]

    transcribe("moved", "-o", "moved", "--resume", "--max-line-width", 20)
    assert [name for name, old in before.items() if contents("moved")[name] != old] == ["c.srt"]


def test_an_edit_made_during_the_run_is_kept(transcribe, talks, monkeypatch):
    transcribe("talks/a.wav", "-o", "a.srt")
    monkeypatch.setattr(Journal, "add_result", lambda *_: Path("a.srt").write_text("corrected"))
    _, _, err = transcribe("talks/a.wav", "-o", "a.srt", "--resume", "-l", "en")
    assert (Path("a.srt").read_text(), "kept, since it was edited" in err) == ("corrected", True)


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"junk" * 999)])
def test_lost_records_cost_no_edit(transcribe, talks, damage):
    transcribe("talks/a.wav", "-o", "out")
    Path("out/a.srt").write_text("corrected")
    damage(cache_folder() / "outputs.sqlite")
    for summary in "1 done, 1 already done", "0 done, 2 already done":
        kept, last = transcribe("talks", "-o", "out", "--resume")[2].splitlines()
        assert ("out/a.srt: kept" in kept, last) == (True, f"whisperdec: {summary}")
    assert Path("out/a.srt").read_text() == "corrected"


def test_old_records_go_unless_their_outputs_are_still_there(transcribe, talks, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").absolute()))
    transcribe("talks", "-o", "out")
    Path("out/c.srt").rename("aside.srt")
    (abandoned := cache_folder() / "resume/abandoned.pieces").touch()
    call = "talks/a.wav", "-o", "out", "--resume"
    transcribe(*call)
    assert abandoned.exists()
    assert provenance.records_of(Path("aside.srt"))

    later = time.time() + provenance.RETENTION + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert transcribe(*call) == (0, "", "")
    assert not abandoned.exists()
    assert not provenance.records_of(Path("aside.srt"))


def test_a_run_goes_on_without_its_journal(transcribe, talks, monkeypatch):
    monkeypatch.setattr("whisperdec.archive.journal.cache_folder", lambda: Path("talks/a.wav"))
    assert transcribe("talks", "-o", "out") == (
        0,
        "",
        "whisperdec: cannot record progress in talks/a.wav/resume: Not a directory\n"
        "whisperdec: 2 done\n",
    )
