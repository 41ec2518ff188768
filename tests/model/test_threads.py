"""The threads that a model works with, and what the user's program sees of them."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from speech import SAMPLES, clip, join, said, silence, words

import whisperdec
from whisperdec.model.threads import usable_cores

SPEECH = join(clip("weather"), silence(1), clip("garden"), clip("train"))


@pytest.fixture
def int8(model):
    if model.precision != "int8":
        pytest.skip("needs AVX2")


@pytest.fixture
def three_torch_threads():
    own = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(own)


def count_in_a_new_thread():
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(torch.get_num_threads).result()


def python(program, *arguments):
    call = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.check_output(call, text=True, timeout=200).splitlines()


def test_int8_results_do_not_depend_on_the_threads(model, int8):
    wanted = model.transcribe(SPEECH, words=True)
    for threads in (1, 7):
        assert whisperdec.load("tiny", threads=threads).transcribe(SPEECH, words=True) == wanted


def test_callers_that_meet_in_the_kernels_get_their_own_results(model):
    recordings = [clip(name) for name in ("weather", "garden", "train")] * 3
    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(model.detect_language, recordings))
    assert together == [model.detect_language(audio) for audio in recordings[:3]] * 3


def test_a_call_does_not_wait_for_workers_that_never_run(model, int8, monkeypatch):
    from whisperdec.model.int8.pool import Pool

    monkeypatch.setattr(Pool, "_work", lambda pool: None)
    assert words(whisperdec.load("tiny", threads=11).transcribe(clip("train")).text) == said(
        "train"
    )


def test_idle_workers_sleep(int8):
    whisperdec.load("tiny", threads=2).transcribe(clip("train"))
    workers = [thread for thread in threading.enumerate() if thread.name == "whisperdec-int8"]
    while any(sys._current_frames()[each.ident].f_code.co_name != "wait" for each in workers):
        time.sleep(0.01)
    assert workers


@pytest.mark.parametrize(("precision", "within"), [("int8", 1), ("float32", 2)])
def test_the_program_keeps_its_own_count(int8, three_torch_threads, precision, within):
    seen = set()

    def note(logits, state):
        seen.add((torch.get_num_threads(), count_in_a_new_thread()))
        return logits

    model = whisperdec.load("tiny", device="cpu", precision=precision, threads=2)
    assert {torch.get_num_threads() for _ in model.stream(SPEECH, processors=[note])} == {3}
    assert seen == {(within, 3)}
    with pytest.raises(ZeroDivisionError):
        model.transcribe(SPEECH, processors=[lambda logits, state: 1 / 0])
    assert torch.get_num_threads() == count_in_a_new_thread() == 3


@pytest.mark.skipif(sys.platform != "linux", reason="needs an affinity mask")
def test_the_default_count_keeps_within_the_affinity_mask(three_torch_threads):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert usable_cores() == 1
    finally:
        os.sched_setaffinity(0, cores)


@pytest.mark.skipif(sys.platform != "linux", reason="needs cgroups")
@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "50000 100000"},
        {"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"},
    ],
    ids=["v2", "v1"],
)
def test_the_default_count_keeps_within_a_containers_quota(
    three_torch_threads, files, tmp_path, monkeypatch
):
    def moved(function):
        return lambda path, *rest, **named: function(
            str(path).replace("/sys/fs/cgroup", str(tmp_path)), *rest, **named
        )

    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        Path(tmp_path, name).write_text(text)
    usable_cores()  # Its imports are done before files are moved.
    monkeypatch.setattr("builtins.open", moved(open))
    monkeypatch.setattr("os.path.exists", moved(os.path.exists))
    assert usable_cores() == 1


SPARE_TEAM = """
import os, signal, subprocess, sys, time, torch
from whisperdec.model.threads import Threads

def count():
    return len(os.listdir("/proc/self/task"))

signal.alarm(30)
torch.set_num_threads(2)
torch.ones(500, 500).square()
usual, cores = count() + 1, len(os.sched_getaffinity(0))  # with the thread that watches
with Threads(2, "cpu").working():
    loop = f"import os\\nwhile os.getppid() == {os.getpid()}: pass"
    others = [subprocess.Popen([sys.executable, "-c", loop]) for _ in range(cores)]
    while count() <= usual + cores:
        torch.ones(500, 500).square()
    print("more threads than cores")
    for other in others:
        other.kill()
while count() > usual:
    time.sleep(0.01)
print("as before")
"""


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="needs Linux")
def test_openmp_gets_a_spare_team_only_while_the_machine_is_busy():
    assert python(SPARE_TEAM) == ["more threads than cores", "as before"]


FORKS = """
import os, signal, sys, threading, torch, whisperdec

def in_a_child(*calls):
    if not (child := os.fork()):
        signal.alarm(100)
        for call in calls:
            try:
                print(call(), flush=True)
            except whisperdec.WhisperdecError as error:
                print(error, flush=True)
        os._exit(0)
    os.waitpid(child, 0)

def wait(logits, state):
    inside.set()
    forked.wait()
    return logits

torch.set_num_threads(2)
torch.ones(500, 500) @ torch.ones(500, 500)
audio, model = sys.argv[1], whisperdec.load("tiny", device="cpu", threads=2)
calls = [
    lambda: model.transcribe(audio).text,
    lambda: model.transcribe(audio, preset="reference").text,
    lambda: whisperdec.transcribe(audio, "tiny", device="cpu", threads=1).text,
]
print(calls[0](), flush=True)
in_a_child(*calls)

inside, forked = threading.Event(), threading.Event()
threading.Thread(target=lambda: print(model.transcribe(audio, processors=[wait]).text)).start()
inside.wait()
in_a_child(calls[0])
forked.set()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_transcribes_or_says_at_once_why_it_cannot():
    *texts, refusal, after = python(FORKS, SAMPLES / "train.wav")
    assert [words(text) for text in (*texts, after)] == [said("train")] * 5
    assert "forked while another thread" in refusal
