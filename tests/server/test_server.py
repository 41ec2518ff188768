"""The HTTP API, through OpenAI's own client. Its types check the shape of each reply."""

from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from servers import GARDEN, TRAIN, client_of, long_file, refusal
from speech import SAMPLES, said, silence, words

from benchmarks.server_process import FORM, TRANSCRIPTIONS, encoded, form, wait_until

pytest_plugins = ["servers"]

URL_ENCODED = {"Content-Type": "application/x-www-form-urlencoded"}


@pytest.fixture
def create(server):
    with client_of(server, _strict_response_validation=True) as client:
        yield (
            lambda file=TRAIN, model="whisper-1", **parameters: client.audio.transcriptions.create(
                file=file, model=model, **parameters
            )
        )


# Formats


def test_json_and_text(create):
    reply = create()
    assert words(reply.text) == said("train")
    assert reply.text == reply.text.strip()
    assert (reply.usage.seconds, reply.languages[0].code) == (4, "en")
    assert create(response_format="text") == reply.text + "\n"


@pytest.mark.parametrize("format", ["srt", "vtt"])
def test_subtitles_are_those_of_the_command(create, model, format):
    assert create(response_format=format) == model.transcribe(TRAIN, words=True).render(format)


def test_verbose_json(create, model):
    reply, own = create(GARDEN, response_format="verbose_json"), model.transcribe(GARDEN)
    assert (reply.task, reply.language, reply.duration) == ("transcribe", "english", own.duration)
    assert reply.words is None
    assert [(s.id, s.start, s.end, s.text, tuple(s.tokens)) for s in reply.segments] == [
        (id, s.start, s.end, s.text, s.tokens) for id, s in enumerate(own.segments)
    ]


@pytest.mark.parametrize("wanted", [["word"], ["segment"], ["word", "segment"]])
def test_granularities(create, wanted):
    reply = create(response_format="verbose_json", timestamp_granularities=wanted)
    assert (bool(reply.words), bool(reply.segments)) == ("word" in wanted, "segment" in wanted)
    if reply.words:
        assert [word.word.casefold() for word in reply.words] == said("train")
        assert all(0 <= word.start < word.end <= reply.duration for word in reply.words)


def test_granularities_without_brackets(server):
    fields = {"response_format": "verbose_json", "timestamp_granularities": "word"}
    assert len(server.transcribe(TRAIN.read_bytes(), **fields).json["words"]) == len(said("train"))


def test_silence_has_no_text(create):
    file = encoded(silence(2))
    reply = create(file, response_format="verbose_json")
    assert (reply.text, reply.segments, reply.language) == ("", [], "unknown")
    assert [event.type for event in create(file, stream=True)] == ["transcript.text.done"]


@pytest.mark.filterwarnings("ignore:deprecated")  # OpenAI is retiring its own.
@pytest.mark.parametrize("format", ["json", "text", "srt", "vtt", "verbose_json"])
def test_translations(client, format):
    reply = client.audio.translations.create(file=TRAIN, model="whisper-1", response_format=format)
    assert "train" in words(getattr(reply, "text", reply))
    if format == "verbose_json":
        assert (reply.task, reply.language) == ("translate", "english")


def test_deltas_join_to_the_text(create):
    *deltas, done = create(GARDEN, stream=True)
    assert len(deltas) > 1
    assert "".join(event.delta for event in deltas) == done.text == create(GARDEN).text


def test_verbose_deltas_have_times(create):
    asked = {"response_format": "verbose_json", "timestamp_granularities": ["word", "segment"]}
    *deltas, done = create(GARDEN, stream=True, **asked)
    whole = create(GARDEN, **asked).to_dict()
    for name in "segments", "words":
        assert [item for event in deltas for item in getattr(event, name)] == whole[name]
    assert done.duration == whole["duration"]


# Parameters


@pytest.mark.parametrize(
    ("sent", "options"),
    [
        ({"prompt": "all in lower case"}, {"initial_prompt": "all in lower case"}),
        ({"keywords": ["Trayne", "Platforme"]}, {"hotwords": ["Trayne", "Platforme"]}),
        ({"temperature": 0.4}, {"temperature": 0.4}),
        ({"language": "de"}, {"language": "de"}),
        ({"languages": ["de", "nl"]}, {"language": "de,nl"}),
    ],
)
def test_parameters_reach_the_model(create, model, sent, options):
    def scores(result):
        return [(s.text, s.avg_logprob, s.temperature) for s in result.segments]

    served = scores(create(response_format="verbose_json", **sent))
    assert served == scores(model.transcribe(TRAIN, **options)) != scores(model.transcribe(TRAIN))


def test_any_name_is_the_loaded_model(create, client, tmp_path):
    assert create(model=str(tmp_path), chunking_strategy="auto") == create(model="large-v3")
    assert [model.id for model in client.models.list()] == ["tiny", "whisper-1"]
    assert client.models.retrieve("whisper-1").object == "model"


def test_a_file_that_is_cut_short_says_so(create):
    assert create(GARDEN.read_bytes()[:100_000]).notices


@pytest.mark.parametrize(
    ("sent", "why"),
    [
        ({"response_format": "diarized_json"}, "speakers are not told apart"),
        ({"known_speaker_names": ["agent"]}, "speakers are not told apart"),
        ({"include": ["logprobs"]}, "avg_logprob"),
        ({"chunking_strategy": {"type": "server_vad"}}, "only auto"),
        ({"extra_body": {"beam_size": 5}}, "beam_size cannot be honoured"),
        ({"response_format": "xml"}, "'verbose_json'"),
        ({"timestamp_granularities": ["word"]}, "needs response_format=verbose_json"),
        ({"response_format": "srt", "stream": True}, "cannot be streamed"),
        ({"temperature": 1.5}, "temperature"),
        ({"temperature": float("nan")}, "temperature"),
        ({"language": "englsh"}, "did you mean"),
        ({"language": "en", "languages": ["de"]}, "not both"),
        ({"keywords": ["x" * 200]}, "100 characters"),
        ({"prompt": "x" * 70_000}, "maximum size"),
        ({"file": b"not audio at all"}, "cannot read the file: it is not audio"),
        ({"file": b"not audio at all", "stream": True}, "cannot read the file"),
        ({"file": b""}, "it is empty"),
    ],
)
def test_what_cannot_be_honoured_says_why(create, sent, why):
    with pytest.raises(openai.BadRequestError) as caught:
        create(**sent)
    assert why in caught.value.body["message"]
    assert caught.value.type == "invalid_request_error"


@pytest.mark.parametrize(
    ("method", "path", "body", "headers", "expected"),
    [
        ("GET", "/v1/chat", None, {}, (404, None)),
        ("GET", TRANSCRIPTIONS, None, {}, (405, None)),
        ("POST", TRANSCRIPTIONS, b"{}", {}, (400, "missing_required_parameter")),
        ("POST", TRANSCRIPTIONS, b"no boundary", FORM, (400, None)),
        ("POST", TRANSCRIPTIONS, b"file=talk.wav", URL_ENCODED, (400, "invalid_value")),
    ],
)
def test_other_errors_have_the_same_shape(server, method, path, body, headers, expected):
    assert refusal(server.ask(method, path, body, **headers)) == expected


# Sharing


def test_replies_do_not_depend_on_other_clients(create):
    def ask(name):
        return create(SAMPLES / f"{name}.wav", response_format="verbose_json")

    names = ["train", "weather", "garden"]
    with ThreadPoolExecutor(9) as clients:
        together = list(clients.map(ask, names * 3))
    assert together == list(map(ask, names)) * 3


def test_a_clip_overtakes_long_uploads_and_leaving_frees_them(server, create):
    before, audio = server.metric("whisperdec_audio_seconds_total"), long_file()
    with server.begin(form(audio)), server.begin(form(audio, stream="true")):
        wait_until(lambda: server.metric("whisperdec_slots_in_use") > 2)
        assert words(create().text) == said("train")
        assert server.metric("whisperdec_queue") == server.open_files() == 2
    wait_until(server.is_idle)
    # Neither was transcribed to its end.
    assert server.metric("whisperdec_audio_seconds_total") - before == pytest.approx(3.1, abs=0.1)


def test_leaving_in_mid_upload_frees_the_file(server):
    left = server.metric("whisperdec_requests_total", route=TRANSCRIPTIONS, status="499")
    with server.begin(form(long_file(100)), sent=2_000_000):
        wait_until(server.open_files)
    wait_until(server.is_idle)
    assert not server.open_files()
    assert server.metric("whisperdec_requests_total", route=TRANSCRIPTIONS, status="499") > left
