"""The server's page, in a browser."""

import re

import pytest
from playwright.sync_api import expect
from servers import GARDEN, KEY, TRAIN, long_file
from speech import said, words

from benchmarks.server_process import wait_until

pytest_plugins = ["servers"]

PATIENT = {"timeout": 60_000}
DROP = """([name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


@pytest.fixture(scope="module")
def chromium_flags():
    """A microphone that needs no permission, and plays a sample."""
    fakes = ["ui-for-media-stream", "device-for-media-stream"]
    return [*(f"--use-fake-{fake}" for fake in fakes), f"--use-file-for-fake-audio-capture={TRAIN}"]


def choose(page, path):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose a file").click()
    chooser.value.set_files(path)


def shown(page):
    expect(page.get_by_role("status")).to_have_text("Done.", **PATIENT)
    return words(*page.locator(".wd-row p").all_text_contents())


def test_a_file_is_transcribed_once_played_and_downloaded(page, server, model):
    own = model.transcribe(GARDEN, words=True)
    before = server.metric("whisperdec_audio_seconds_total")
    policy = page.goto(server.url).headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy

    choose(page, GARDEN)
    assert shown(page) == words(own.text)
    page.locator(".wd-row p > *").nth(3).click()
    expect(page.get_by_role("button", name="Pause")).to_be_visible()
    for format in "srt", "vtt":
        with page.expect_download() as download:
            page.get_by_role("link", name=f"Download {format}").click()
        assert download.value.suggested_filename == f"garden.{format}"
        assert download.value.path().read_text("utf-8") == own.render(format)
    assert server.metric("whisperdec_audio_seconds_total") - before == pytest.approx(own.duration)


def test_a_dropped_file_waits_for_the_key_and_its_name_stays_text(page, strict):
    name, status = "<img src=x onerror=alert(1)>.wav", page.get_by_role("status")
    page.goto(strict.url)
    expect(status).to_contain_text("needs its API key")
    with page.expect_response("**/page/transcript"):
        page.evaluate(DROP, [name, list(TRAIN.read_bytes())])
    for key, outcome in [("wrong", "That key is wrong."), (KEY, "Done.")]:
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
        expect(status).to_have_text(outcome, **PATIENT)
    assert shown(page) == said("train")
    expect(page.get_by_role("heading")).to_have_text(name)
    expect(page.get_by_label("API key")).to_be_hidden()


def test_recording(page, server):
    page.goto(server.url)
    page.get_by_role("button", name="Record").click()
    stop = page.get_by_role("button", name="Stop")
    expect(stop).to_be_visible()
    page.wait_for_timeout(4000)  # The sample plays in real time, over and over.
    stop.click()
    assert len(set(shown(page)) & set(said("train"))) > len(said("train")) / 2


def test_text_arrives_early_and_errors_and_cancelling_are_shown(page, server, tmp_path):
    (notes := tmp_path / "notes.wav").write_text("not audio")
    (long := tmp_path / "long.wav").write_bytes(long_file(600))
    page.goto(server.url)
    choose(page, notes)
    expect(page.get_by_role("status")).to_have_text(re.compile("^Cannot read the file"))

    choose(page, long)
    expect(page.locator(".wd-row").first).to_be_visible(**PATIENT)
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("status")).to_have_text("Cancelled.")
    expect(page.get_by_role("link")).to_have_count(0)
    wait_until(server.is_idle)
