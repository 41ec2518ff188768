"""What may be replaced, through every way of writing a file."""

import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile
from speech import RATE, SAMPLES, clip, text

import whisperdec
from whisperdec import OverwriteError, Segment, Transcript
from whisperdec.files.outputs import writing
from whisperdec.model.checkpoints import hub
from whisperdec.pipeline.engine import Engine

HELLO = Transcript((Segment(0, 1, " Hello."),), "en", 1)
WRITERS = [
    "transcribe b.wav -m tiny -f srt -o {}",
    "transcribe b.wav -m tiny --trace {}",
    "transcribe b.wav -m tiny --workers 1 -f srt -o {}",
    "align b.wav b.txt -m tiny -f srt -o {}",
    "export hello.json -f srt -o {}",
    "listen - -m tiny -o {}",
    "convert tiny -o {}",
]


@pytest.fixture(autouse=True)
def desk(run):
    shutil.copyfile(SAMPLES / "train.wav", "a.wav")
    shutil.copyfile(SAMPLES / "weather.wav", "b.wav")
    Path("b.txt").write_text(text("weather"))
    HELLO.save("hello.json")


@pytest.fixture
def refusal(run, monkeypatch):
    """The message of a command that must stop before it loads a model, and change nothing."""

    def files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    def call(command):
        before = files()
        with monkeypatch.context() as patch:
            patch.delattr(Engine, "__init__")
            status, out, err = run(*command.split())
        assert (status, out, len(err.splitlines()), files()) == (2, "", 1, before)
        return err

    return call


@pytest.mark.parametrize("command", WRITERS)
def test_no_command_replaces_a_recording_or_a_read_only_file(refusal, command):
    Path("link.srt").symlink_to("a.wav")
    assert "holds a recording" in refusal(command.format("link.srt"))
    Path("final.srt").write_text("approved")
    Path("final.srt").chmod(0o444)
    assert "read-only" in refusal(command.format("final.srt"))


@pytest.mark.parametrize("format", ["WAV", "FLAC", "OGG", "MP3", "AIFF", "RAW"])
def test_a_recording_is_known_by_its_content(format):
    subtype = "PCM_16" if format == "RAW" else None
    soundfile.write("talk.txt", clip("train"), RATE, subtype, format=format)
    with pytest.raises(OverwriteError, match="holds a recording"):
        HELLO.save("talk.txt")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_text_in_any_encoding_can_be_replaced(encoding):
    Path("talk.txt").write_text("Déjà\tvu\r\n\f", encoding)
    HELLO.save("talk.txt")
    assert Path("talk.txt").read_text() == "Hello.\n"


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize(
    "command",
    [
        "transcribe a.wav --hotwords-file b.txt -o {}",
        "transcribe a.wav --hotwords-file b.txt -o {} --resume",
        "transcribe a.wav --hotwords-file b.txt --trace {}",
        "transcribe --files-from b.txt -o {}",
        "listen - --hotwords-file b.txt -o {}",
        "align b.wav b.txt -o {}",
    ],
)
def test_no_input_is_replaced(refusal, command, link):
    Path("b.txt").write_text("b.wav")
    link("b.txt", "link.txt")
    for name in "b.txt", "link.txt":
        assert f"{name} is an input" in refusal(command.format(name))


def test_a_models_settings_are_inputs(refusal):
    Path("tuned").mkdir()
    shutil.copyfile(hub.locate("tiny") / "config.json", "tuned/config.json")
    assert "is an input" in refusal("transcribe a.wav -m tuned -o tuned/config.json")


def test_a_trace_from_python_follows_the_rule(model):
    script = Path("b.txt")
    with pytest.raises(OverwriteError, match="is an input"):
        model.align("b.wav", script, trace=script)
    with pytest.raises(OverwriteError, match="is an input"):
        model.transcribe("b.wav", hotwords_file=script, trace=script)
    with pytest.raises(OverwriteError, match="holds a recording"):
        model.transcribe("b.wav", trace="a.wav")
    assert script.read_text() == text("weather")


def test_convert_replaces_only_its_own_kind_of_model():
    for precision in "q4_0", "float16":
        whisperdec.convert("tiny", "own.safetensors", precision=precision)
    assert Path("own.safetensors").stat().st_size > 70e6
    shutil.copyfile(hub.locate("tiny") / "model.safetensors", "tuned.safetensors")
    with pytest.raises(OverwriteError, match="other data"):
        whisperdec.convert("tiny", "tuned.safetensors")


@pytest.mark.parametrize("change", ["none", "edit", "move"])
def test_another_recordings_output_is_kept(transcribe, refusal, change):
    transcribe("b.wav", "-o", "b.json")
    transcribe("a.wav", "-o", "out/talk.srt")
    if change == "edit":
        Path("out/talk.srt").write_text("corrected")
    folder = Path("out").rename("moved") if change == "move" else "out"
    for command in *WRITERS[:4], "export b.json -o {}", "listen - -o {}":
        assert "it is the output of" in refusal(command.format(f"{folder}/talk.srt"))


def test_resuming_goes_on_past_what_it_must_keep(transcribe):
    for folder, source in {"x": "a.wav", "y": "b.wav"}.items():
        Path(folder).mkdir()
        shutil.copyfile(source, f"{folder}/talk.wav")
    transcribe("x", "-o", "out", "--resume")
    Path("out/a.srt").write_text("approved")
    Path("out/a.srt").chmod(0o444)
    status, _, err = transcribe("y", "a.wav", "b.wav", "-o", "out", "--resume")
    owner = Path("x/talk.wav").resolve()
    assert status == 1
    assert err.splitlines() == [
        f"whisperdec: out/talk.srt: kept, since it is the output of {owner}; "
        "delete it or choose another name",
        "whisperdec: out/a.srt: kept, since it is read-only",
        "whisperdec: 1 done, 1 already done, 1 failed",
    ]
    assert "London" in Path("out/talk.srt").read_text()
    assert Path("out/a.srt").read_text() == "approved"


def test_a_recording_replaces_its_own_output(run, transcribe, monkeypatch):
    def again(*command):
        Path("b.srt").write_text("old")
        assert run(*command, "-o", "b.srt")[0] == 0
        return Path("b.srt").read_text()

    transcribe("b.wav", "-o", ".", "-f", "srt,json")
    assert "weather" in again("export", "b.json")
    assert "weather" in again("align", "b.wav", "b.txt", "-m", "tiny")
    Path("b.wav").rename("renamed.wav")
    assert "weather" in again("transcribe", "renamed.wav", "-m", "tiny")
    shutil.copyfile("a.wav", "renamed.wav")
    assert "London" in again("transcribe", "renamed.wav", "-m", "tiny")
    for _ in range(2):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("a.wav").read_bytes())))
        assert transcribe("-", "-o", "piped.srt", "--trace", "trace.jsonl")[0] == 0


def test_a_killed_writers_draft_is_removed_and_one_in_use_is_not():
    code = (
        "import os, pathlib; from whisperdec.files.outputs import writing\n"
        "with writing(pathlib.Path('out/killed.txt')) as draft:\n"
        "    draft.write_text('half'); os._exit(1)"
    )
    with writing(Path("out/slow.txt")) as draft:
        draft.write_text("whole")
        subprocess.run([sys.executable, "-c", code])
        assert len(list(Path("out").glob(".*.part"))) == 2
        command = [sys.executable, "-m", "whisperdec", "export", "hello.json", "-o", "out/a.txt"]
        subprocess.run(command, check=True)
    written = {path.name: path.read_text() for path in Path("out").iterdir()}
    assert written == {"a.txt": "Hello.\n", "slow.txt": "whole"}
