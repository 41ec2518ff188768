"""The manual's examples run, and its tables keep up with the code."""

import re
from dataclasses import fields
from pathlib import Path

import pytest

from whisperdec import Options

ROOT = Path(__file__).parents[1]


PAGES = ["api", "convert", "decoding", "inspecting", "live", "migrating", "processors"]


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_the_examples_run(page, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("samples").symlink_to(ROOT / "samples")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert examples
    exec("\n".join(examples), {})


def test_every_option_is_documented():
    page = (ROOT / "docs/options.md").read_text("utf-8")
    assert [option.name for option in fields(Options) if f"`{option.name}`" not in page] == []


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^.*pytest.*$", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)
    assert command in (ROOT / ".ci/run").read_text("utf-8")
