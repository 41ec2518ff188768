"""Labels, and channels that were transcribed separately and overlap."""

import json
from dataclasses import replace

import pysubs2
import pytest
import webvtt
from hypothesis import given
from subtitles.test_cues import SPEECH, layouts, quick, transcripts

from whisperdec.export import timed_line
from whisperdec.export.escaping import WORD_JOINER
from whisperdec.layout import Layout
from whisperdec.records import Segment, Skipped, Word
from whisperdec.subtitles import pieces
from whisperdec.subtitles.clock import MILLISECOND
from whisperdec.subtitles.cues import lay_out
from whisperdec.transcript import Transcript


def said(channel, start, text):
    words = tuple(
        Word(f" {word}", start + i, start + i + 1, 0.9) for i, word in enumerate(text.split())
    )
    return Segment(start, words[-1].end, f" {text}", words=words, channel=channel)


CALL = Transcript(
    (said(1, 0, "Is that the garden shop?"), said(2, 0, "Hello."), said(2, 4, "It is.")),
    "en",
    duration=6,
    skipped=(Skipped(5, 6, "speech without text", channel=1),),
)
CUES = [(0, 5000, 1, "Is that the garden shop?"), (0, 1000, 2, "Hello."), (4000, 6000, 2, "It is.")]


def test_txt_and_timed_lines():
    assert CALL.render("txt").splitlines() == [f"Channel {c}: {text}" for *_, c, text in CUES]
    assert timed_line(CALL.segments[1]) == "[00:00.000 --> 00:01.000] Channel 2: Hello."


def test_tsv_gains_a_last_column():
    rows = [f"{start}\t{end}\t{text}\t{channel}" for start, end, channel, text in CUES]
    assert CALL.render("tsv").splitlines() == ["start\tend\ttext\tchannel", *rows]


@pytest.mark.parametrize("format", ["srt", "ass"])
def test_cues_overlap_and_show_their_channel(format):
    events = pysubs2.SSAFile.from_string(CALL.render(format), format)
    assert [(event.start, event.end, event.plaintext) for event in events] == [
        (start, end, f"Channel {channel}: {text}") for start, end, channel, text in CUES
    ]


def test_ass_names_and_vtt_voices():
    names = [f"Channel {channel}" for _, _, channel, _ in CUES]
    assert [event.name for event in pysubs2.SSAFile.from_string(CALL.render("ass"))] == names
    captions = webvtt.from_string(CALL.to_vtt())
    assert [caption.voice for caption in captions] == names
    assert [caption.text for caption in captions] == [text for *_, text in CUES]


def test_lrc_keeps_lines_that_start_together_and_clears_only_in_silence():
    assert CALL.render("lrc").splitlines() == [
        "[00:00.00]Channel 1: Is that the garden shop?",
        "[00:00.00]Channel 2: Hello.",
        "[00:04.00]Channel 2: It is.",
        "[00:06.00]",
    ]


def test_highlighted_copies_stay_in_order():
    events = pysubs2.SSAFile.from_string(CALL.to_srt(highlight_words=True), "srt")
    assert [event.start // 1000 for event in events] == [0, 0, 1, 2, 3, 4, 4, 5]


def test_the_label_counts_towards_the_line_width():
    events = pysubs2.SSAFile.from_string(CALL.to_srt(max_line_width=24), "srt")
    assert events[0].plaintext == "Channel 1: Is\nthat the garden shop?"


@pytest.fixture
def interview(monkeypatch):
    """Labels of another kind than channels, which take turns on one timeline."""
    names = {0: "Jo", 1: "<山田>, {x}", 4: "Jo"}
    monkeypatch.setattr(pieces, "label_of", lambda segment: names[segment.start])
    turns = said(None, 0, "so"), said(None, 1, "we went home"), said(None, 4, "we did too")
    return Transcript(turns, "en", 7)


def test_a_cue_ends_where_the_label_changes_and_keeps_room_for_its_own(interview):
    cues = lay_out(interview, Layout(max_line_width=19), MILLISECOND)
    assert [(cue.start, cue.end, cue.label, cue.text) for cue in cues] == [
        (0, 1000, "Jo", "so"),
        (1000, 4000, "<山田>, {x}", "we\nwent home"),
        (4000, 7000, "Jo", "we did too"),
    ]


def test_a_label_is_escaped_like_text(interview):
    assert "<v &lt;山田&gt;, {x}>we went home</v>" in interview.to_vtt()
    assert f"<{WORD_JOINER}山田>, {{x}}: we went home" in interview.render("lrc")
    for format in ("srt", "ass"):
        event = pysubs2.SSAFile.from_string(interview.render(format), format)[1]
        assert event.plaintext.replace(WORD_JOINER, "") == "<山田>, ❴x❵: we went home"


def test_json_round_trips(tmp_path):
    CALL.save(path := tmp_path / "call.json")
    assert [segment["channel"] for segment in json.loads(path.read_text())["segments"]] == [1, 2, 2]
    assert Transcript.load(path) == CALL


@quick
@given(transcripts(SPEECH), transcripts(SPEECH), layouts)
def test_a_channels_cues_hold_its_text_whatever_the_other_says(left, right, layout):
    sides = {
        channel: [replace(segment, channel=channel) for segment in side.segments]
        for channel, side in {1: left, 2: right}.items()
    }

    def cues_of(segments):
        ordered = tuple(sorted(segments, key=lambda segment: segment.start))
        return lay_out(Transcript(ordered, "en", duration=4000), layout, MILLISECOND)

    cues = cues_of(sides[1] + sides[2])
    assert [cue.start for cue in cues] == sorted(cue.start for cue in cues)
    for channel, segments in sides.items():
        own = [cue for cue in cues if cue.label == f"Channel {channel}"]
        assert own == cues_of(segments)
        shown, spoken = ("".join(item.text for item in items) for items in (own, segments))
        assert "".join(shown.split()) == "".join(spoken.split())
