"""A quick slice of the corruption benchmark, and proof that it can tell a fault."""

import os
import sys

import pytest
from recordings import CODECS, GARDEN, SPEECH, encode

from whisperdec.audio.source import SAMPLE_RATE

if sys.platform != "linux":
    pytest.skip("the caps need Linux", allow_module_level=True)

from benchmarks.corruptions import CORRUPTIONS, Case, Outcome, corrupt, judge_all

SECONDS = 3
SEEDS_PER_FORMAT = 25
FORMATS = [*CODECS, ("mpegts", "mp2"), ("adts", "aac"), ("asf", "mp2"), ("caf", "alac")]


class Fatal:
    """Ends the process that unpickles it, as a decoder's crash would."""

    def __reduce__(self):
        return os._exit, (1,)


def test_corruptions_give_sane_audio_or_a_clear_error(tmp_path):
    cases = []
    for format, codec in FORMATS:
        path = tmp_path / format
        path.write_bytes(encode(format, codec, SPEECH[: SECONDS * SAMPLE_RATE]))
        seeds = range(len(cases), len(cases) + SEEDS_PER_FORMAT)
        cases += [corrupt(path, SECONDS, seed) for seed in seeds]
    verdicts = {case.label: verdict for case, verdict in judge_all(cases)}
    assert len(verdicts) == len(cases)
    assert {label: v.detail for label, v in verdicts.items() if v.outcome is Outcome.FAULT} == {}
    assert {v.outcome for v in verdicts.values()} >= {Outcome.NOTICE, Outcome.REFUSED}
    assert {label.split("-")[1] for label in verdicts} == {kind.__name__ for kind in CORRUPTIONS}


def test_seed_decides_the_corruption():
    assert corrupt(GARDEN, 1, seed=1) == corrupt(GARDEN, 1, seed=1)
    assert corrupt(GARDEN, 1, seed=1).data not in (GARDEN.read_bytes(), corrupt(GARDEN, 1, 2).data)


def test_faults_are_told_and_the_run_goes_on():
    cases = [Case("crash", Fatal(), 1), Case("too long", GARDEN.read_bytes(), 0.1)]
    assert [verdict for _, verdict in judge_all(cases)] == [
        (Outcome.FAULT, "crashed"),
        (Outcome.FAULT, "lasted 12 s"),
    ]
