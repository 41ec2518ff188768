"""Cue layout, and subtitle files as other parsers read them."""

import html
import io
import re
from itertools import pairwise

import av
import pysubs2
import pytest
import webvtt
from hypothesis import given, settings
from hypothesis import strategies as st
from wcwidth import wcswidth

from whisperdec.errors import OptionError
from whisperdec.export import render
from whisperdec.export.escaping import WORD_JOINER
from whisperdec.layout import Layout
from whisperdec.records import Segment, Word
from whisperdec.subtitles.breaking import LONG_PAUSE, Breaker
from whisperdec.subtitles.clock import CENTISECOND, MILLISECOND
from whisperdec.subtitles.cues import MAX_LINGER, lay_out
from whisperdec.transcript import Transcript

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)

SPEECH = [" the", " cat", " sat,", " and", " slept.", " Why?", " 42", " " + "long" * 15]
SPEECH += ["今日は", "、", "「雨」", "。", " น้ำแข็ง", " cafe\u0301", " 👍🏽"]
MARKUP = [" R&D", " &amp;", " <i>", "</i>", " <noise>", " a --> b", "\n\n", "\t", "\x1b[2J", "\0"]
MARKUP += [r" {\an8}", " {note}", r" C:\New\home", "\\", " [00:01.00]", " [ar:x]", " <00:01.00>"]
MARKUP += ["\n7\n00:00:01,000 --> 00:00:02,000\n", " NOTE", "\u2028"]


@st.composite
def transcripts(draw, vocabulary=SPEECH + MARKUP, timed_words=None):
    timed_words = draw(st.booleans()) if timed_words is None else timed_words
    spoken = st.tuples(
        st.sampled_from(vocabulary), st.sampled_from([0, 0, 0, 0.4, 3]), st.floats(0.0001, 1)
    )
    now, segments = draw(st.sampled_from([0, 59.9996, 3599])), []
    for plan in draw(st.lists(st.lists(spoken, min_size=1, max_size=15), min_size=1, max_size=4)):
        words = []
        for text, pause, length in plan:
            words.append(Word(text, now + pause, now + pause + length, 1.0))
            now = words[-1].end
        text = "".join(word.word for word in words)
        timed = tuple(words) if timed_words else ()
        segments.append(Segment(words[0].start, now, text, words=timed))
    return Transcript(tuple(segments), "en", now + draw(st.sampled_from([0, 5])))


layouts = st.just(Layout()) | st.builds(
    Layout,
    max_line_width=st.integers(2, 50),
    max_line_count=st.integers(1, 3),
    max_words_per_line=st.none() | st.integers(1, 5),
    max_cue_duration=st.sampled_from([0.5, 3, 7]),
)


def said(text, start=0.0, end=4.0, duration=None):
    return Transcript((Segment(start, end, text),), "en", duration or end)


def timed(*words, duration=60):
    words = tuple(Word(text, start, end, 1.0) for text, start, end in words)
    text = "".join(word.word for word in words)
    return Transcript((Segment(words[0].start, words[-1].end, text, words=words),), "en", duration)


def cues_of(transcript, layout=None, tick=MILLISECOND, **options):
    cues = lay_out(transcript, layout or Layout(**options), tick)
    return [(cue.start, cue.end, cue.text) for cue in cues]


def lines_of(transcript, **options):
    return [line for *_, text in cues_of(transcript, **options) for line in text.split("\n")]


def as_seen(text):
    return text.replace(WORD_JOINER, "").replace("❴", "{").replace("❵", "}")


def read_with_pysubs2(text, format):
    events = pysubs2.SSAFile.from_string(text, format)
    unescape = html.unescape if format == "vtt" else as_seen
    return [(event.start, event.end, unescape(event.plaintext)) for event in events]


def read_with_ffmpeg(text, format):
    cues = []
    with av.open(io.BytesIO(text.encode()), format={"vtt": "webvtt"}.get(format, format)) as file:
        for packet in file.demux():
            for subtitle in packet.decode() if packet.size else ():
                start, end = (
                    round(time * packet.time_base * 1000)
                    for time in (packet.pts, packet.pts + packet.duration)
                )
                # Every decoder gives an ASS event, in which FFmpeg writes "{" as "\{{}".
                event = subtitle.ass.decode().split(",", 8)[8].replace(r"\{{}", "❴")
                cues.append((start, end, as_seen(pysubs2.SSAEvent(text=event).plaintext)))
    return cues


@quick
@given(transcripts(), layouts, st.sampled_from([MILLISECOND, CENTISECOND]))
def test_cues_keep_every_limit_and_all_the_text(transcript, layout, tick):
    cues = cues_of(transcript, layout, tick)
    times = [0, *(time for start, end, _ in cues for time in (start, end))]
    assert times == sorted(times)
    assert times[-1] <= transcript.duration * 1000 + 1e-6
    for start, end, text in cues:
        assert 0 < end - start <= layout.max_cue_duration * 1000 + tick
        lines = text.split("\n")
        assert len(lines) <= layout.max_line_count
        assert all(line and line == line.strip() for line in lines)
        assert max(map(wcswidth, lines)) <= layout.max_line_width
    if transcript.duration > 1:
        visible = re.compile(r"[^\s\0\x1b]").findall
        assert visible("".join(text for *_, text in cues)) == visible(transcript.text)


@quick
@given(transcripts(SPEECH, timed_words=True))
def test_no_cue_spans_a_long_pause_or_lingers_in_it(transcript):
    words = [word for segment in transcript.segments for word in segment.words]
    pauses = [(a.end, b.start) for a, b in pairwise(words) if b.start - a.end >= LONG_PAUSE]
    for start, end, _ in cues_of(transcript):
        for silent, resumed in pauses:
            assert end / 1000 <= silent + MAX_LINGER + 0.01 or start / 1000 >= resumed - 0.01


@pytest.mark.parametrize("read", [read_with_pysubs2, read_with_ffmpeg])
@pytest.mark.parametrize("format", ["srt", "vtt", "ass"])
@quick
@given(transcript=transcripts(), layout=layouts)
def test_other_parsers_read_the_same_cues(read, format, transcript, layout):
    if read is read_with_pysubs2 and format == "vtt":
        # It reads VTT by SRT's rules, and trips on valid text that looks like SRT.
        transcript = without(transcript, r"[\d{}\\]")
    expected = cues_of(transcript, layout, CENTISECOND if format == "ass" else MILLISECOND)
    assert read(render(transcript, format, layout), format) == expected


def without(transcript, pattern):
    segments = (Segment(s.start, s.end, re.sub(pattern, "", s.text)) for s in transcript.segments)
    return Transcript(tuple(segments), "en", transcript.duration)


@quick
@given(transcripts(), layouts)
def test_webvtt_py_reads_the_same_cues(transcript, layout):
    def ms(time):
        return ((time.hours * 60 + time.minutes) * 60 + time.seconds) * 1000 + time.milliseconds

    captions = webvtt.from_string(render(transcript, "vtt", layout))
    read = [(ms(c.start_time), ms(c.end_time), c.text) for c in captions]
    assert read == cues_of(transcript, layout)


@quick
@given(transcripts(), layouts)
def test_ffmpeg_reads_the_same_lyrics(transcript, layout):
    cues = lay_out(transcript, layout, CENTISECOND, wrap=False)
    read = read_with_ffmpeg(render(transcript, "lrc", layout), "lrc")
    assert [cue for cue in read if cue[2]] == [(cue.start, cue.end, cue.text) for cue in cues]


def test_long_speech_breaks_at_sentences_and_clauses():
    text = (
        " When the ferry finally reached the island, the rain had stopped and the harbour was"
        " full of boats. Dr. Okafor was waiting for us at the end of the pier. She had brought"
        " a basket of bread and cheese, which we ate on the way to the lighthouse."
    )
    assert [text for *_, text in cues_of(said(text, end=16))] == [
        "When the ferry finally reached the island,",
        "the rain had stopped\nand the harbour was full of boats.",
        "Dr. Okafor was waiting for us\nat the end of the pier.",
        "She had brought a basket\nof bread and cheese,",
        "which we ate on the way to the lighthouse.",
    ]


def test_lines_are_balanced_and_one_is_used_if_it_fits():
    assert lines_of(said(" word" * 10)) == ["word word word word word"] * 2
    assert lines_of(said(" Yes, it fits on one line.")) == ["Yes, it fits on one line."]


def test_words_per_line():
    assert lines_of(said(" one two three four"), max_words_per_line=2) == ["one two", "three four"]


@pytest.mark.parametrize("width", [12, 13, 26, 42])
def test_wide_text_gains_no_spaces_and_keeps_its_punctuation_attached(width):
    text = "今日は雨だったので、駅の近くで「コーヒー」を飲みながら友達を待ちました。" * 2
    lines = lines_of(said(text, end=12), max_line_width=width)
    assert "".join(lines) == text
    assert all(len(line) * 2 <= width for line in lines)
    assert not any(line[0] in "、。」ーっ" or line[-1] == "「" for line in lines)


def test_thai_marks_stay_on_their_letters():
    text = "น้ำแข็งที่นี่เย็นมากจริงๆ" * 3
    lines = lines_of(said(text), max_line_width=5)
    assert "".join(lines) == text
    assert not any(re.match("[\u0e30-\u0e3a\u0e46-\u0e4e]", line) for line in lines)


@pytest.mark.parametrize(
    ("first", "second", "joined"), [("Hi,", "you", "Hi, you"), ("你", "好", "你好")]
)
def test_segments_are_joined_with_a_space_only_where_the_script_has_them(first, second, joined):
    segments = (Segment(0, 0.3, first), Segment(0.3, 0.6, second))
    assert lines_of(Transcript(segments, None, 1)) == [joined]


def test_a_short_cue_is_held_while_there_is_room():
    assert cues_of(timed((" Hi.", 1, 1.7))) == [(1000, 2000, "Hi.")]
    assert cues_of(timed((" Hi.", 1, 1.2))) == [(1000, 1700, "Hi.")]
    assert cues_of(timed((" Hi.", 1, 1.2), duration=1.3)) == [(1000, 1300, "Hi.")]
    two = timed((" Good morning.", 0, 2), (" Good night.", 2.3, 4))
    assert cues_of(two) == [(0, 2220, "Good morning."), (2300, 4000, "Good night.")]


def test_cue_per_segment_keeps_its_times_and_wraps_its_lines():
    [(start, end, text)] = cues_of(said(" word" * 40, 1, 30), cue_per_segment=True)
    assert (start, end, text.split("\n")) == (1000, 30000, [" ".join(["word"] * 8)] * 5)


@pytest.mark.parametrize(("text", "lines"), [(" Whisper", ["Whisper"]), ("", [])])
def test_corrected_text_wins_over_stale_words(text, lines):
    segment = Segment(0, 1, text, words=(Word(" Wisper", 0, 1, 0.5),))
    assert lines_of(Transcript((segment,), "en", 1)) == lines


@pytest.mark.parametrize(
    ("start", "srt", "ass", "lrc"),
    [
        (59.9996, "00:01:00,000", "0:01:00.00", "01:00.00"),
        (3600, "01:00:00,000", "1:00:00.00", "60:00.00"),
        (90000, "25:00:00,000", "25:00:00.00", "1500:00.00"),
        (360000.5, "100:00:00,500", "100:00:00.50", "6000:00.50"),
    ],
)
def test_times_carry_and_never_wrap(start, srt, ass, lrc):
    transcript = said(" Hi", start, start + 1)
    assert transcript.to_srt().startswith(f"1\n{srt} --> ")
    assert transcript.to_vtt().startswith(f"WEBVTT\n\n{srt.replace(',', '.')} --> ")
    assert f"Dialogue: 0,{ass}," in transcript.render("ass")
    assert transcript.render("lrc").startswith(f"[{lrc}]Hi\n")


def test_empty_and_instant_segments_leave_no_holes():
    segments = (Segment(0, 1, " "), Segment(1, 1.0002, " One"), Segment(1.0002, 2, " Two"))
    assert Transcript(segments, "en", 2).to_srt(cue_per_segment=True) == (
        "1\n00:00:01,000 --> 00:00:01,001\nOne\n\n2\n00:00:01,001 --> 00:00:02,000\nTwo\n\n"
    )


def test_markup_is_escaped_in_vtt_and_has_no_entities_in_srt():
    transcript = said("R&D <noise>\n\na --> b")
    assert "\nR&amp;D &lt;noise&gt; a --&gt; b\n" in transcript.to_vtt()
    assert "\nR&D <noise> a --> b\n" in as_seen(transcript.to_srt())
    assert transcript.to_srt().count("-->") == 1


def test_highlighting_marks_each_word_in_turn():
    transcript = timed((" Tom", 1, 1.4), (" &", 1.5, 1.7), (" Jo", 1.7, 2.5))
    assert transcript.to_vtt(highlight_words=True, max_line_width=4) == (
        "WEBVTT\n\n"
        "00:00:01.000 --> 00:00:01.500\n<u>Tom</u>\n&amp; Jo\n\n"
        "00:00:01.500 --> 00:00:01.700\nTom\n<u>&amp;</u> Jo\n\n"
        "00:00:01.700 --> 00:00:02.500\nTom\n&amp; <u>Jo</u>\n\n"
    )
    assert r",,Tom {\u1}&{\u0} Jo" in transcript.render("ass", highlight_words=True)
    assert transcript.render("lrc", highlight_words=True) == (
        "[00:01.00]<00:01.00>Tom<00:01.50> &<00:01.70> Jo\n[00:02.50]\n"
    )


@pytest.mark.parametrize("format", ["srt", "ass"])
@quick
@given(transcript=transcripts(timed_words=True))
def test_highlighted_copies_tile_their_cue(format, transcript):
    copies = read_with_pysubs2(transcript.render(format, highlight_words=True), format)
    for start, end, text in read_with_pysubs2(transcript.render(format), format):
        while start < end:
            copy_start, copy_end, copy_text = copies.pop(0)
            assert (copy_start, copy_text) == (start, text)
            assert start < copy_end <= end
            start = copy_end
    assert not copies


def test_highlighting_needs_word_times_unless_nobody_speaks():
    with pytest.raises(OptionError, match="word times"):
        said(" Hi").to_srt(highlight_words=True)
    assert Transcript((), None, 5).to_srt(highlight_words=True) == ""


@pytest.mark.parametrize(
    "options",
    [
        {"max_line_width": 1},
        {"max_line_count": 0},
        {"max_line_count": 1.5},
        {"max_words_per_line": 0},
        {"max_cue_duration": float("nan")},
        {"max_cue_duration": 3, "cue_per_segment": True},
    ],
)
def test_a_limit_that_cannot_be_kept_is_named(options):
    with pytest.raises(OptionError, match=next(iter(options))):
        Layout(**options)


@pytest.mark.parametrize("cue_per_segment", [False, True])
def test_layout_work_is_linear(monkeypatch, cue_per_segment):
    calls, width = [], Breaker._width
    monkeypatch.setattr(Breaker, "_width", lambda *args: calls.append(1) or width(*args))

    def work(words):
        calls.clear()
        cues_of(said(" word" * words, end=words / 3), cue_per_segment=cue_per_segment)
        return len(calls)

    assert 0 < work(2000) < 11 * work(200)
