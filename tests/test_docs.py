"""The manual's examples run, and its tables keep up with the code."""

import re
import shlex
import shutil
from dataclasses import fields
from pathlib import Path

import pytest
from recordings import video
from speech import SAMPLES, clip, text

from whisperdec import Options
from whisperdec.model.checkpoints import hub

ROOT = Path(__file__).parents[1]
PAGES = ["api", "convert", "decoding", "inspecting", "live", "migrating", "processors"]
COMMAND_PAGES = [
    "README.md",
    *(
        f"docs/{n}.md"
        for n in ["alignment", "archives", "cli", "convert", "decoding", "formats", "inspecting"]
    ),
]
TESTED_ELSEWHERE = re.compile(r" listen| serve|--workers|--ray-address|--aligner")


def examples(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_the_examples_run(page, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("samples").symlink_to(ROOT / "samples")
    assert examples(page)
    exec("\n".join(examples(page)), {})


def test_every_option_is_documented():
    page = (ROOT / "docs/options.md").read_text("utf-8")
    assert [option.name for option in fields(Options) if f"`{option.name}`" not in page] == []


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^.*pytest.*$", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)
    assert command in (ROOT / ".ci/run").read_text("utf-8")


@pytest.fixture
def desk(run, tmp_path, monkeypatch):
    """The files that the manual names, and tiny for whichever model it asks for."""
    for size in "base", "small":
        monkeypatch.setitem(hub.MODELS, size, hub.MODELS["tiny"])
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    recordings = "audio.wav call.wav talk.wav talk.mp3 talk.mp4 film.mp4"
    for name in [*recordings.split(), "talks/a.wav", "calls/a.wav"]:
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(SAMPLES / "train.wav", name)
    Path("films").mkdir()
    Path("films/a.mkv").write_bytes(video(clip("train"), clip("weather")))
    Path("script.txt").write_text(text("train"))
    Path("list.txt").write_text("talk.wav")
    for name in "talk.json", "talk.srt", "late.srt":
        assert run("transcribe", "talk.wav", "-o", name)[0] == 0


@pytest.mark.parametrize("page", COMMAND_PAGES)
def test_the_commands_run(page, run, desk):
    lines = re.findall(r"^whisperdec .*", "".join(examples(page, "sh")), re.MULTILINE)
    calls = [
        shlex.split(line, comments=True)[1:] for line in lines if not TESTED_ELSEWHERE.search(line)
    ]
    assert calls
    for call in calls:
        status, _, errors = run(*(word.replace("*", "talk") for word in call))
        assert status == 0, (call, errors)


def test_the_examples_that_name_files_run(desk):
    code = "\n".join(examples("docs/alignment.md") + examples("docs/formats.md"))
    exec(code.replace(', aligner="ctc"', ""), {})
    assert "London" in Path("talk.html").read_text("utf-8")


def test_the_readme_shows_real_output(run):
    (shown,) = examples("README.md", "console")
    command, *lines = shown.splitlines()
    _, _, verb, sample, *flags = command.split()
    _, printed, _ = run(verb, ROOT / sample, *flags)
    assert re.sub(r"\d", "0", printed).splitlines() == [re.sub(r"\d", "0", line) for line in lines]
