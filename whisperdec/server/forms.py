"""The parameters of a request, and the options that they stand for."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator
from starlette.datastructures import FormData, UploadFile

from whisperdec.options import Options
from whisperdec.server.problems import NO_SPEAKERS

MAX_FIELD_BYTES = 2**16
SUBTITLES = ("srt", "vtt")
_LISTS = ("keywords", "languages", "timestamp_granularities")


class Strict(BaseModel):
    """Refuses what it does not know, so that nothing is ignored."""

    model_config = ConfigDict(extra="forbid", arbitrary_types_allowed=True)


class Hints(Strict):
    """What both a file and a realtime session can say about their speech."""

    model: str | None = None
    """Any name stands for the one model that is loaded."""
    language: str | None = None
    languages: list[str] | None = None
    keywords: list[str] | None = None
    prompt: str | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.language and self.languages:
            raise ValueError("give language or languages, not both")
        return self

    @field_validator("language", "languages", "keywords", "prompt")
    @classmethod
    def _is_short(cls, value: str | list[str] | None) -> str | list[str] | None:
        """Limit the length of fields that are tokenized on the model's thread."""
        if len("".join(value or "")) > MAX_FIELD_BYTES:
            raise ValueError(f"it may have up to {MAX_FIELD_BYTES} characters")
        return value

    def options(self, **others: Any) -> Options:
        return Options(
            language=self.language or ",".join(self.languages or ()) or None,
            hotwords=self.keywords or (),
            initial_prompt=self.prompt or None,
            **others,
        )


class Form(Hints):
    file: UploadFile
    response_format: Literal["json", "text", "srt", "vtt", "verbose_json"] = "json"
    timestamp_granularities: list[Literal["word", "segment"]] = Field(default_factory=list)
    temperature: float = Field(default=0.0, ge=0, le=1)
    stream: bool = False
    chunking_strategy: Literal["auto"] = "auto"

    @classmethod
    def of(cls, data: FormData) -> Self:
        """Parse a form. A list is a repeated field, brackets or not. Empty fields are ignored."""
        fields: dict[str, Any] = {}
        for key, value in data.multi_items():
            if value == "":
                continue
            if (name := key.removesuffix("[]")) in _LISTS:
                fields.setdefault(name, []).append(value)
            else:
                fields[name] = value
        return cls.model_validate(fields)

    @property
    def needs_words(self) -> bool:
        """Whether word times are needed, as they are to cut and time subtitle cues."""
        return "word" in self.timestamp_granularities or self.response_format in SUBTITLES

    @field_validator("file", mode="before")
    @classmethod
    def _is_a_file(cls, value: object) -> object:
        if isinstance(value, str):
            raise ValueError("send the audio itself, as with curl's -F file=@talk.mp3")
        return value

    @field_validator("response_format", mode="before")
    @classmethod
    def _has_no_speakers(cls, value: object) -> object:
        if value == "diarized_json":
            raise ValueError(f"diarized_json cannot be honoured: {NO_SPEAKERS}")
        return value

    @model_validator(mode="after")
    def _suits_the_format(self) -> Self:
        if self.timestamp_granularities and self.response_format != "verbose_json":
            raise ValueError("timestamp_granularities needs response_format=verbose_json")
        if self.stream and self.response_format in SUBTITLES:
            raise ValueError(
                "subtitles are laid out from the whole transcript, so they cannot be streamed: "
                "stream verbose_json for times"
            )
        return self
