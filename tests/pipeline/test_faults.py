"""The known faults of Whisper transcribers: invented text, lost speech and wrong times."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch
from scripting import all_words, scripted, spelled, transcribe
from speech import (
    RATE,
    chords,
    clip,
    foreign,
    join,
    noise,
    said,
    seconds,
    silence,
    text,
    words,
)

from whisperdec import Options, Skipped
from whisperdec.audio.presence import Detected
from whisperdec.audio.vad import Vad
from whisperdec.audio.windows import Window, vad_frames
from whisperdec.decoding import ban
from whisperdec.decoding.search import Begin
from whisperdec.pipeline.window.encoded import EncodedWindow
from whisperdec.pipeline.window.hallucination import Guards
from whisperdec.pipeline.window.probabilities import Probabilities
from whisperdec.timing.lead_in import own_words
from whisperdec.timing.path import best_path
from whisperdec.timing.segments import into_words
from whisperdec.timing.voice import Voice
from whisperdec.timing.words import TimedWord

A, B, C = clip("weather"), clip("train"), clip("garden")


HUM = 0.05 * np.sin(2 * np.pi * 50 * np.arange(10 * RATE) / RATE)


@pytest.mark.parametrize("sound", [silence(10), noise(10, 0.001), noise(10, 0.2), HUM, chords(40)])
@pytest.mark.parametrize("no_speech_threshold", [0.6, 1.0])
def test_no_text_without_speech_even_where_the_no_speech_probability_fails(
    model, sound, no_speech_threshold
):
    result = transcribe(model, sound, no_speech_threshold=no_speech_threshold, initial_prompt="Hi")
    assert (result.segments, result.language, result.to_srt()) == ((), None, "")


def test_music_is_listed_as_one_skipped_span(model):
    assert transcribe(model, chords(70)).skipped == (Skipped(0, 70, "sound without speech"),)


def test_nothing_follows_the_last_word(model):
    result = transcribe(model, A, silence(45))
    assert words(result.text) == said("weather")
    assert result.segments[-1].end <= seconds(A) + 0.1


def test_text_added_after_the_speech_is_dropped_and_listed(model):
    script = spelled(model, 0, text("train"), 3.2, 3.2, "Subscribe to the channel for more.", 5)
    result = transcribe(model, B, silence(2), stack=[scripted(script)])
    assert words(result.text) == said("train")
    assert [(span.reason, span.text) for span in result.skipped] == [
        ("text without speech", " Subscribe to the channel for more.")
    ]


def test_a_loop_is_cut_short_and_its_window_retried(model):
    lengths = []

    def whole_window(state):
        lengths.append(int(state.length.max()))
        return state.audio_end > 8

    loop = scripted(spelled(model, 0, *["and so on and so forth"] * 40), whole_window)
    result = transcribe(model, A, silence(0.6), B, stack=[*model.default_stack(), loop])
    assert words(result.text) == said("weather", "train")
    assert max(lengths) < 30


def test_a_loop_that_no_retry_mends_is_reported(model):
    result = transcribe(model, B, stack=[scripted(spelled(model, 0, *["The next train"] * 80))])
    assert words(result.text).count("next") <= 1
    assert any("loop" in span.reason for span in result.skipped)


def test_a_sentence_really_said_five_times_is_kept(model):
    result = transcribe(model, *[B, silence(0.4)] * 5, A)
    assert words(result.text) == said(*["train"] * 5, "weather")


def test_the_best_attempt_is_kept_not_the_last(model, tmp_path):
    trace = tmp_path / "trace.jsonl"
    result = model.transcribe(B, logprob_threshold=0, trace=trace)
    tried = {json.loads(line)["temperature"] for line in trace.read_text("utf-8").splitlines()}
    # The retries end too, once they get no better.
    assert (tried, result.segments[0].temperature) == ({0, 0.2}, 0)


def test_speech_after_music(model):
    result = transcribe(model, chords(20), A, silence(0.5), B)
    assert (words(result.text), result.language) == (said("weather", "train"), "en")
    assert result.segments[0].start == pytest.approx(20, abs=0.3)


def test_a_high_no_speech_probability_does_not_skip_speech(model):
    result = transcribe(model, A, no_speech_threshold=0)
    assert words(result.text) == said("weather")
    assert result.segments[0].no_speech_prob > 0


def test_speech_that_the_text_leaves_out_is_decoded_again(model):
    early_end = scripted(spelled(model, 0, text("weather"), 4.8), lambda s: s.audio_end > 15)
    result = transcribe(model, A, silence(0.3), C, stack=[*model.default_stack(), early_end])
    assert (words(result.text), result.skipped) == (said("weather", "garden"), ())


def test_decoding_resumes_after_the_token_limit(model):
    assert words(transcribe(model, C, silence(0.3), A, max_tokens=30).text) == said(
        "garden", "weather"
    )


def test_speech_30_db_below_its_neighbour(model):
    assert words(transcribe(model, A, silence(1), B / 32).text) == said("weather", "train")


def test_speech_survives_a_deaf_detector(model, monkeypatch):
    def deaf(self, samples):
        return np.zeros(-(-len(samples) // 512), np.float32)

    monkeypatch.setattr("whisperdec.audio.vad.Vad.__call__", deaf)
    assert words(transcribe(model, A, silence(1), B).text) == said("weather", "train")


def test_one_short_word(model):
    word = all_words(transcribe(model, B))[-1]
    alone = B[int(word.start * RATE) : int(word.end * RATE)]
    assert words(transcribe(model, alone, language="en").text) == words(word.word)


@pytest.mark.parametrize("shift", [0.0, 0.4, 0.8, 1.2])
def test_each_word_comes_once_across_the_30_second_mark(model, shift):
    result = transcribe(model, silence(shift), C, A, B, C, A)
    heard = result.text.replace("behind a", "behind her")  # Tiny finds the two equally likely.
    assert words(heard) == said("garden", "weather", "train", "garden", "weather")


@pytest.mark.parametrize(
    "script",
    [(0, "{}", 30), (0, "{}"), (0, "{}", 0), (2, "{}", 1), ("{}",), (0, 0, "{}", 3, 3)],
    ids=["late", "unclosed", "equal", "falling", "none", "doubled"],
)
def test_odd_timestamps_lose_no_text_and_move_no_times(model, script):
    parts = (text("train") if part == "{}" else part for part in script)
    result = transcribe(model, B, stack=[scripted(spelled(model, *parts))])
    assert words(result.text) == said("train")
    assert [result.segments[0].start, result.segments[-1].end] == pytest.approx(
        [0, seconds(B)], abs=0.3
    )


def test_segments_start_with_the_voice_and_span_no_pause(model):
    gaps = [0.37, 1.5, 2.5, 13.0]
    result = transcribe(
        model,
        *(part for gap, s in zip(gaps, (B, A, B, A), strict=True) for part in (silence(gap), s)),
    )
    assert words(result.text) == said("train", "weather", "train", "weather")
    edges = np.cumsum([0.37, seconds(B), 1.5, seconds(A), 2.5, seconds(B), 13.0, seconds(A)])
    for start, end in edges.reshape(-1, 2):
        inside = [s for s in result.segments if s.end > start and s.start < end]
        assert [inside[0].start, inside[-1].end] == pytest.approx([start, end], abs=0.3)


def test_times_do_not_drift(model):
    minute = join(B, silence(60.013 - seconds(B)))
    starts = [segment.start for segment in transcribe(model, *[minute] * 12).segments]
    assert starts == pytest.approx(starts[0] + 60.013 * np.arange(12), abs=0.06)


def test_a_pause_within_a_sentence_belongs_to_no_word(model):
    cut = all_words(transcribe(model, B))[3].start
    result = transcribe(model, B[: int(cut * RATE)], silence(1.5), B[int(cut * RATE) :])
    assert all(w.end < cut + 0.15 or w.start > cut + 1.35 for w in all_words(result))
    assert len(all_words(result)) >= len(said("train")) - 1


def test_a_model_that_writes_no_timestamps_is_timed_all_the_same(model):
    def no_timestamps(logits, state):
        ban(logits[:, state.special.first_timestamp :], ~state.at_start)
        return logits

    result = transcribe(model, A, silence(2), B, processors=[no_timestamps])
    assert words(result.text) == said("weather", "train")
    assert result.segments[-1].start == pytest.approx(seconds(A) + 2, abs=0.2)


@pytest.mark.parametrize("seed", range(20))
def test_the_best_path_equals_a_search_of_all(seed):
    rng = np.random.default_rng(seed)
    scores, entry, optional = rng.normal(size=(4, 6)), rng.normal(size=(4, 6)), rng.random(4) < 0.5

    def value(edges):
        spans = list(enumerate(itertools.pairwise(edges)))
        if any(a == b and not optional[s] for s, (a, b) in spans):
            return -np.inf
        return sum(scores[s, a:b].sum() + entry[s, a] for s, (a, b) in spans if a < b)

    paths = [(0, *inner, 6) for inner in itertools.combinations_with_replacement(range(7), 3)]
    assert value(best_path(scores, optional, entry)) == pytest.approx(max(map(value, paths)))


def spliced(model, samples, before, *inserted):
    """`samples` with something put in before a word."""
    word = next(w for w in all_words(transcribe(model, samples)) if words(w.word) == [before])
    cut = round(word.start * RATE)
    return join(samples[:cut], *inserted, samples[cut:])


@pytest.mark.parametrize("name", ["weather", "train"])
def test_a_prompt_that_is_also_spoken_costs_no_words(model, name):
    result = transcribe(model, clip(name), silence(0.3), C, initial_prompt=text(name))
    assert (result.text, result.skipped) == (
        transcribe(model, clip(name), silence(0.3), C).text,
        (),
    )


def test_a_prompt_is_left_out_where_it_makes_the_model_invent(model, monkeypatch):
    begin, garbled = Begin.__init__, spelled(model, 0, "Thanks for watching, and see you soon", 1)

    def misled(self, request):
        prompted = model.tokenizer.special.start_of_prev in request.prompt
        stack = replace(request.stack, processors=[scripted(garbled)], built_in=False)
        begin(self, replace(request, stack=stack) if prompted else request)

    monkeypatch.setattr(Begin, "__init__", misled)
    assert words(transcribe(model, A, initial_prompt="Notes.").text) == said("weather")


@pytest.mark.parametrize("copies", [6, 8])
def test_a_model_that_writes_one_copy_a_try_still_gives_them_all(model, copies):
    once = scripted(spelled(model, 0, text("train"), 3))
    result = transcribe(model, *[B, silence(0.4)] * copies, stack=[once])
    assert (words(result.text), result.skipped) == (said(*["train"] * copies), ())


@pytest.mark.parametrize("before", ["behind", "flowers", "apples", "old"])
@pytest.mark.parametrize("pause", [silence(2.5), noise(2.5, 0.001)], ids=["silence", "room"])
def test_a_hesitation_changes_no_word(model, before, pause):
    lengths = []
    heard = [lambda logits, state: lengths.append(float(state.audio_end)) or logits]
    result = transcribe(model, spliced(model, C, before, pause), processors=heard)
    assert words(result.text.replace("behind a", "behind her")) == said("garden")
    assert lengths[0] < seconds(C) + 1


@pytest.mark.parametrize("before", ["behind", "apples", "country", "listen"])
def test_a_seam_within_a_sentence_leaves_no_mark(model, before):
    halting = spliced(model, C, before, silence(0.9))
    plain = transcribe(model, halting)
    onset = next(word.start for word in all_words(plain) if words(word.word) == [before])
    earlier = join(*[B, A] * 4)[-round((29.9 - onset) * RATE) :]
    result = transcribe(model, earlier, halting, B)
    seamed, whole = (
        next(f"{a.word}{b.word}" for a, b in itertools.pairwise(all_words(each)) if b.start > time)
        for each, time in ((result, 29.5), (plain, onset - 0.01))
    )
    assert seamed == whole
    assert len({segment.seek for segment in result.segments if segment.end > 28}) == 2


@pytest.mark.parametrize("max_tokens", [3, 4, 6, 9, 14])
def test_any_token_limit_gives_each_word_or_lists_its_span(model, max_tokens):
    result = transcribe(model, A, B, max_tokens=max_tokens, language="en")
    spans = [*all_words(result), *result.skipped]
    for word in all_words(transcribe(model, A, B)):
        assert any(each.start < word.end + 0.1 and word.start - 0.1 < each.end for each in spans)


@pytest.mark.parametrize(("digit", "copies"), [("7", 16), ("3", 9), ("9", 12)])
@pytest.mark.parametrize("written", [0.75, 1.25])
def test_a_run_of_one_digit_is_counted_by_its_sound(model, digit, copies, written):
    spoken, rng = foreign("en", f"digits/{digit}"), np.random.default_rng(copies)
    steps = rng.uniform(0.96, 1.04, copies)
    run = [np.interp(np.arange(0, len(spoken), s), np.arange(len(spoken)), spoken) for s in steps]
    script = spelled(model, 0, digit * round(written * copies) + ".", text("train"), 20)
    result = transcribe(model, *run, B, stack=[scripted(script)], language="en")
    assert words(result.text) == [digit * copies, *said("train")]


def test_a_round_number_keeps_its_zeros(model):
    number = [foreign("en", f"digits/{name}") for name in ("3", "hundred", "million")]
    script = scripted(spelled(model, 0, "300000000", 3))
    assert transcribe(model, *number, stack=[script], language="en").text == " 300000000"


def test_a_faint_word_among_noises_is_kept(model, monkeypatch):
    detect, word = Vad.__call__, foreign("en", "vm-goodbye")
    monkeypatch.setattr(Vad, "__call__", lambda *given: 0.45 * detect(*given))
    result = transcribe(model, chords(8), silence(1), word / 10, silence(1), chords(8))
    assert words(result.text) == ["goodbye"]
    assert [(s.start, s.end) for s in result.segments] == [
        pytest.approx((9, 9 + seconds(word)), abs=0.3)
    ]
    assert not any(span.start < 9.4 < span.end for span in result.skipped)


def test_without_guards_all_that_the_model_writes_is_kept(model, run):
    added = spelled(model, 0, text("train"), 3.2, 3.2, "Subscribe to the channel for more.", 5)
    result = transcribe(model, B, silence(2), stack=[scripted(added)], guards=False)
    assert (words(result.text)[-1], result.skipped) == ("more", ())
    loop = scripted(spelled(model, 0, *["The next train"] * 20, 3))
    assert words(transcribe(model, B, stack=[loop], guards=False).text).count("next") == 20
    for name, sound in ("silence.wav", silence(5)), ("music.wav", chords(5)):
        soundfile.write(name, sound, RATE)
        guarded, raw = (run("transcribe", "-m", "tiny", name, *f) for f in ((), ["--no-guards"]))
        assert (bool(words(guarded[1])), bool(words(raw[1]))) == (False, True)


def test_barks_are_not_counted_as_words(model):
    bark = chords(0.5)[: RATE // 4]
    script = spelled(model, 0, text("train"), 3.1, 3.1, *["Woof!"] * 9, 8)
    result = transcribe(model, B, *[bark, silence(0.3)] * 7, stack=[scripted(script)])
    assert "woof" not in words(result.text)


def test_silence_and_hiss_never_reach_the_model(model, monkeypatch):
    monkeypatch.setattr(model.network, "encode_batch", pytest.fail)
    assert transcribe(model, silence(40)).skipped == ()
    assert transcribe(model, noise(40, 0.01)).skipped == ()


@pytest.mark.parametrize(("voiced", "made_up"), [(0.1, True), (1.0, False)])
def test_an_unfocused_phrase_that_lies_on_other_sound_is_dropped(voiced, made_up):
    phrase = [TimedWord(" a", (0,), (True,), 0.9, n / 2, n / 2 + 0.4, 0.25) for n in range(3)]
    voice = Voice(None, np.full(100, voiced), None, None, None)
    assert Guards().made_up(phrase, voice, Detected.SPEECH, verbatim=True) == [made_up] * 3


def test_words_squeezed_into_a_sentence_are_dropped(model):
    padded = text("train").replace("leaves", "and then a big red bus to Paris and Rome leaves")
    result = transcribe(model, B, stack=[scripted(spelled(model, 0, padded, 3))])
    assert not {"bus", "paris"} & set(words(result.text))
    assert "text without speech" in {span.reason for span in result.skipped}


def test_a_second_tries_guess_is_listed_and_not_written(model):
    def unsure(logits, state):
        return torch.where(state.audio_end[:, None] <= 6, logits / 5, logits)

    first = scripted(spelled(model, 0, text("weather"), 4.8), lambda s: s.audio_end > 6)
    stack, options = [*model.default_stack(), first, unsure], {"logprob_threshold": -99}
    result = transcribe(model, A, silence(0.3), B, stack=stack, max_tokens=24, **options)
    assert words(result.text) == said("weather")
    assert {span.reason for span in result.skipped} == {"speech without text"}


def test_a_lone_word_needs_a_language_and_a_clear_sound():
    guards, word = Guards(), TimedWord(" No", (0,), (True,), probability=0.6, focus=0.6)
    assert guards.are_lone_words([word])
    for doubtful in replace(word, probability=0.4), replace(word, focus=0.3):
        assert not guards.are_lone_words([doubtful])
    clear = [replace(word, probability=0.8)]
    verdicts = [
        guards.someone_speaks(Detected.NOTHING, clear, Probabilities({}, confidence, 0.0))
        for confidence in (0.9, 0.6)
    ]
    assert verdicts == [True, False]
    bark = [replace(word, probability=0.37)]
    assert not guards.someone_speaks(Detected.PERHAPS, bark, Probabilities({}, 0.5, 0.5))


def test_a_first_word_is_not_timed_in_a_lead_in_that_the_text_leaves_out(model):
    samples, prompter = join(C[-3 * RATE :], silence(0.3), B), model.prompter(Options())
    window = Window(0, samples, Vad()(samples), lead=vad_frames(3.1))
    tokens = model.tokenizer.encode(text("train"), leading_space=True)

    def job():
        encoded = yield from EncodedWindow.of(window, prompter)
        said = into_words(tokens, [0.0] * len(tokens), model.tokenizer, "en")
        return (yield from encoded.time(said, "en"))

    (timed,) = model.loop(Options()).results([job])
    assert own_words(timed, window) == timed
