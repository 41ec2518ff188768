"""Command-line flags made from the fields of the option classes."""

import inspect
from collections.abc import Callable
from dataclasses import Field, fields, is_dataclass
from functools import wraps
from typing import Annotated, Any, Literal

import typer

Inputs = Annotated[
    list[str], typer.Argument(help="Audio or video files, folders, or - for standard input.")
]
Report = Annotated[Literal["txt", "json"], typer.Option("--output-format", "-f")]
ModelName = Annotated[
    str | None,
    typer.Option(
        "--model",
        "-m",
        help="A size such as base, a hub id, a folder, a .pt or a converted file. "
        "Default: small on a CPU, turbo on CUDA.",
    ),
]
Output = Annotated[
    str | None,
    typer.Option("--output", "-o", help="A file, whose extension picks the format, or a folder."),
]
Formats = Annotated[
    str | None,
    typer.Option(
        "--output-format",
        "-f",
        help="txt, srt, vtt, tsv, json, ass, lrc or html; several with commas.",
    ),
]

_PANELS = {"Hardware": "Hardware", "Layout": "Subtitles"}


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each parameter whose type is a dataclass with a flag for each documented field.

    `Annotated[Options, "language"]` offers only the fields that it names.
    """
    signature = inspect.signature(command)
    plain, classes = [], {}
    for name, parameter in signature.parameters.items():
        kind = getattr(parameter.annotation, "__origin__", parameter.annotation)
        if isinstance(kind, type) and is_dataclass(kind):
            only = getattr(parameter.annotation, "__metadata__", None)
            offered = [f for f in fields(kind) if f.metadata and (not only or f.name in only)]
            classes[name] = kind, offered
        else:
            plain.append(parameter)

    @wraps(command)
    def run(**values: Any) -> None:
        built = {
            name: kind(**{field.name: values.pop(field.name) for field in offered})
            for name, (kind, offered) in classes.items()
        }
        command(**values, **built)

    flags = [_flag(kind, field) for kind, offered in classes.values() for field in offered]
    run.__signature__ = signature.replace(parameters=[*plain, *flags])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in [*plain, *flags]}
    return run


def _flag(kind: type, field: Field[Any]) -> inspect.Parameter:
    about = field.metadata
    names = ["--" + field.name.replace("_", "-"), *about.get("short", "").split()]
    if field.type == bool | None:
        names[0] += "/--no" + names[0][1:]
    panel = about.get("group", _PANELS.get(kind.__name__))
    option = typer.Option(*names, help=about["help"], rich_help_panel=panel)
    # A list's flag takes text, which the option then parses.
    form, default = (about["flag"] | None, None) if "flag" in about else (field.type, field.default)
    return inspect.Parameter(
        field.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[form, option],
    )
