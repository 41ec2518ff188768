"""A realtime session's settings, in the current protocol's shape and in the beta one's."""

import io
from typing import Any, Literal, Self

import soundfile
from pydantic import Field, model_validator

from whisperdec.server.forms import Hints, Strict
from whisperdec.server.problems import Problem
from whisperdec.server.replies import Json

_BETA_FORMATS = {"pcm16": "audio/pcm", "g711_ulaw": "audio/pcmu", "g711_alaw": "audio/pcma"}
_BETA_NAMES = {
    "input_audio_format": "format",
    "input_audio_transcription": "transcription",
    "input_audio_noise_reduction": "noise_reduction",
    "turn_detection": "turn_detection",
}
_G711 = {"audio/pcmu": "ULAW", "audio/pcma": "ALAW"}


class Format(Strict):
    type: Literal["audio/pcm", "audio/pcmu", "audio/pcma"] = "audio/pcm"
    rate: int = 0

    @model_validator(mode="after")
    def _has_its_rate(self) -> Self:
        rate = 8000 if self.type in _G711 else 24_000
        if self.rate not in (0, rate):
            raise ValueError(f"{self.type} has a rate of {rate}")
        self.rate = rate
        return self

    def pcm(self, audio: bytes) -> bytes:
        """16-bit little-endian samples."""
        if not (audio and (law := _G711.get(self.type))):
            return audio
        raw = {"format": "RAW", "subtype": law, "samplerate": self.rate, "channels": 1}
        samples, _ = soundfile.read(io.BytesIO(audio), dtype="int16", **raw)
        return bytes(samples.astype("<i2"))


class TurnDetection(Strict):
    type: Literal["server_vad"] = "server_vad"
    silence_duration_ms: int = Field(default=500, ge=0, le=10_000)
    threshold: float = Field(default=0.5, ge=0.5, le=0.5)
    prefix_padding_ms: int = Field(default=300, ge=0)
    """Any amount is met, since no sound before a turn is dropped."""
    idle_timeout_ms: None = Field(default=None, exclude=True)
    create_response: Literal[False] | None = Field(default=None, exclude=True)
    interrupt_response: Literal[False] | None = Field(default=None, exclude=True)


class Config(Strict):
    format: Format = Format()
    transcription: Hints = Hints()
    turn_detection: TurnDetection | None = TurnDetection()
    noise_reduction: None = None

    def updated(self, session: Json) -> Self:
        """Each part that `session` names is replaced whole, and the others stay."""
        asked = _Session.model_validate({k: v for k, v in session.items() if k not in _BETA_NAMES})
        parts = {name: session[beta] for beta, name in _BETA_NAMES.items() if beta in session}
        if isinstance(format := parts.get("format"), str):
            if format not in _BETA_FORMATS:
                message = f"input_audio_format must be one of {', '.join(_BETA_FORMATS)}"
                raise Problem(message, code="invalid_value", param="input_audio_format")
            parts["format"] = {"type": _BETA_FORMATS[format]}
        return self.model_validate(dict(self) | parts | asked.audio.input)

    def session(self, id: str, beta: bool) -> Json:
        parts = self.model_dump()
        common = {"id": id, "object": "realtime.transcription_session"}
        if not beta:
            return common | {"type": "transcription", "audio": {"input": parts}}
        parts["format"] = next(k for k, v in _BETA_FORMATS.items() if v == self.format.type)
        return common | {beta: parts[name] for beta, name in _BETA_NAMES.items()}


class _Audio(Strict):
    input: dict[str, Any] = Field(default_factory=dict)


class _Session(Strict):
    type: Literal["transcription"] = "transcription"
    audio: _Audio = _Audio()
    include: tuple[()] | None = None
    modalities: tuple[Literal["text"]] | None = None
