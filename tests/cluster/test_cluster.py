"""Workers, as local processes and on a real Ray cluster that keeps to the loopback address."""

import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import psutil
import pytest
import soundfile
from archive.test_resume import COMMAND, contents, journals, talk, wait_for_pieces
from speech import RATE, SAMPLES, said, words

from whisperdec import OptionError
from whisperdec.archive.backlog import ItemUpdate, WorkItem, in_order
from whisperdec.cluster.connection import pool
from whisperdec.cluster.pool import shares
from whisperdec.options import Hardware
from whisperdec.pipeline.recording.state import Update

ROOT = Path(__file__).parents[2]
POISON = """
import os, sys

def die_on_poison(event, details):
    if event == "open" and str(details[0]) == "talks/poison.wav":
        os.kill(os.getpid(), 9)

sys.addaudithook(die_on_poison)
"""


@pytest.fixture(scope="module")
def cluster():
    settings = {
        # Despite its name, this makes a node on any system take the loopback address.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
    }
    if not find_spec("ray"):
        pytest.skip("Ray lacks a build for this Python")
    # Ray reads the settings on import. Its API server would query the clouds' metadata addresses
    # whatever they are, so it must not start. If Ray renames the method, the patch fails first.
    with patch.dict(os.environ, settings), patch("ray._private.node.Node.start_api_server"):
        from ray.cluster_utils import Cluster
        from ray.util import get_node_ip_address

        assert get_node_ip_address() == "127.0.0.1"
        cluster = Cluster(initialize_head=True, head_node_args={"include_dashboard": False})
        try:
            cluster.add_node()
            yield cluster
        finally:
            cluster.shutdown()


@pytest.fixture
def talks(tmp_path):
    shutil.copytree(SAMPLES, tmp_path / "talks")


def workers_of(cluster):
    """Found by the titles that Ray gives them."""
    raylets = (node.all_processes["raylet"][0].process.pid for node in cluster.list_all_nodes())
    children = (child for pid in raylets for child in psutil.Process(pid).children())
    return [child for child in children if "ray::TranscriberActor" in "".join(child.cmdline())]


def check_a_killed_worker_loses_nothing(transcribe, flags, find_workers):
    for name in "1.flac", "2.flac":
        soundfile.write(f"talks/{name}", talk(5), RATE)
    Path("talks/junk.mp3").write_bytes(b"junk" * 500)
    call = ["talks", "missing.wav", "-f", "srt,json", "--batch-size", "2", "-o"]
    status, _, messages = transcribe(*call, "alone")

    before = journals()
    with start(*call, "out", *flags) as process:
        wait_for_pieces(process, before)
        one, other = find_workers(process)
        max(one, other, key=lambda worker: worker.cpu_times().user).kill()
        out, err = process.communicate()
    assert (out, sorted(err.splitlines())) == ("", sorted(messages.splitlines()))
    assert (process.returncode, contents("out")) == (status, contents("alone"))
    assert "5 already done" in transcribe(*call, "out", "--resume")[2]


def start(*arguments):
    pipe, command = subprocess.PIPE, [*COMMAND, *arguments]
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, start_new_session=True)


def children(process):
    return psutil.Process(process.pid).children()


def test_two_processes_give_what_one_does_though_one_dies(transcribe, talks):
    check_a_killed_worker_loses_nothing(transcribe, ["--workers", "2"], children)


def test_two_nodes_give_what_one_process_does_though_a_worker_dies(cluster, transcribe, talks):
    def one_on_each_node(_):
        one, other = workers_of(cluster)
        assert one.ppid() != other.ppid()
        return one, other

    # The nodes were started in another folder, so the inputs' paths mean nothing to them.
    flags = ["--ray-address", cluster.address]
    check_a_killed_worker_loses_nothing(transcribe, flags, one_on_each_node)


@pytest.mark.parametrize("ctrl_c", [True, False])
def test_local_workers_open_no_socket_and_end_with_the_command(tmp_path, monkeypatch, ctrl_c):
    monkeypatch.chdir(tmp_path)
    soundfile.write("long.flac", talk(8), RATE)
    before = journals()
    with start("long.flac", "-o", "out", "--batch-size", "1", "--workers", "1") as process:
        wait_for_pieces(process, before, count=1)
        (worker,) = children(process)
        assert not worker.net_connections("all")
        if ctrl_c:
            os.killpg(process.pid, signal.SIGINT)
            stopped = "whisperdec: stopped with 0 done, 1 left; add --resume to carry on\n"
            assert (*process.communicate(), process.returncode) == ("", stopped, 130)
        else:
            process.kill()
    # An orphan stays a zombie where no init process reaps it.
    with suppress(psutil.NoSuchProcess):
        while worker.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.05)


def test_a_worker_passes_on_why_its_model_does_not_load(transcribe, talks):
    Path("random.py").write_text("raise SystemExit")
    Path("empty").mkdir()
    call = "talks", "-o", "out", "-m", "./empty"
    status, _, message = transcribe(*call)
    assert (status, "empty" in message) == (1, True)
    assert transcribe(*call, "--workers", "2") == (1, "", message)


@pytest.mark.parametrize("address", ["local", "auto"])
def test_ray_is_never_asked_to_start_a_cluster(monkeypatch, address):
    monkeypatch.setitem(sys.modules, "ray", None)  # Importing it would fail.
    monkeypatch.setenv("RAY_ADDRESS", "local")
    with pytest.raises(OptionError, match="--workers"), pool(address, 1, "tiny", Hardware(), None):
        pass


def test_the_example_for_ray_data(cluster):
    page = (ROOT / "docs/archives.md").read_text("utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    env = os.environ | {"RAY_ADDRESS": cluster.address}
    command = [sys.executable, "-c", example]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    heard = dict(re.findall(r"(\w+)\.wav (.*)", done.stdout))
    assert words(heard["train"]) == said("train")
    assert heard.keys() == {"garden", "train", "weather"}


def test_a_file_that_keeps_killing_its_worker_is_one_failure(transcribe, talks, tmp_path):
    transcribe("talks", "-o", "alone")
    shutil.copy("talks/train.wav", "talks/poison.wav")
    Path("sitecustomize.py").write_text(POISON)
    command = [*COMMAND, "talks", "-o", "out", "--workers", "1"]
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT)])}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout, contents("out")) == (1, "", contents("alone"))
    failure, summary = done.stderr.splitlines()
    assert failure.startswith("whisperdec: cannot transcribe talks/poison.wav: the worker died")
    assert summary == "whisperdec: 3 done, 1 failed"


def test_workers_share_out_what_the_nodes_have():
    cpus, gpus = [{"CPU": 8}, {"CPU": 16}, {}], [{"CPU": 16, "GPU": 4}, {"CPU": 4}]
    assert shares(cpus, 3, Hardware()) == (3, 8, 0)
    assert shares(cpus, None, Hardware(threads=4)) == (6, 4, 0)
    assert shares(cpus, None, Hardware()) == (3, 8, 0)
    assert shares(gpus, None, Hardware()) == (4, 4, 1)
    assert shares(gpus, 5, Hardware(device="cpu")) == (5, 4, 0)
    with pytest.raises(OptionError, match="room for 4 workers"):
        shares(gpus, 5, Hardware())


def test_printed_results_keep_the_order_of_the_inputs():
    a, b = items = WorkItem(None), WorkItem(None)
    more, end = Update(fraction=0.5), Update(outcome=OSError())
    expected = [ItemUpdate(item, update, 0) for item in (a, b) for update in (more, end)]
    assert list(in_order(items, iter(expected[i] for i in (2, 0, 3, 1)))) == expected
