"""Command-line flags made from the fields of the option classes."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import Field, fields, is_dataclass
from functools import wraps
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

from typer import Argument, Option
from typer.models import OptionInfo

Inputs = Annotated[
    list[str], Argument(help="Audio or video files, folders, or - for standard input.")
]
Report = Annotated[Literal["txt", "json"], Option("--output-format", "-f")]
ModelName = Annotated[
    str | None,
    Option(
        "--model",
        "-m",
        metavar="NAME",
        help="A size such as base, a hub id, a folder, a .pt or a converted file. "
        "Default: small on a CPU, turbo on CUDA.",
    ),
]
Output = Annotated[
    str | None,
    Option(
        "--output",
        "-o",
        metavar="PATH",
        help="A file, whose extension picks the format, or a folder.",
    ),
]
Formats = Annotated[
    str | None,
    Option(
        "--output-format",
        "-f",
        help="txt, srt, vtt, tsv, json, ass, lrc or html; several with commas.",
    ),
]

_PANELS = {"Hardware": "Hardware", "Layout": "Subtitles"}
_ORDER = [None, "Subtitles", "Audio", "Hardware", "Archives", "Vocabulary and repetition"]
"""The order of the help panels that most people need. The others follow."""
_PLACEHOLDERS = {bool: " ", int: "N", float: "X", str: "TEXT", list[str]: "TEXT", Path: "FILE"}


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
            name: kind(**{field.name: _take(values, field.name) for field in offered})
            for name, (kind, offered) in classes.items()
        }
        command(**values, **built)

    flags = [
        flag for kind, offered in classes.values() for f in offered for flag in _flags(kind, f)
    ]
    shown = sorted(map(_labelled, [*plain, *flags]), key=_rank)
    run.__signature__ = signature.replace(parameters=shown)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
    return run


def _labelled(parameter: inspect.Parameter) -> inspect.Parameter:
    """Give a flag a plain metavar. Typer's `<bool>` after a switch looks like a value to give."""
    form, about = get_args(parameter.annotation)
    if isinstance(about, OptionInfo) and not about.metavar:
        form = get_args(form)[0] if NoneType in get_args(form) else form
        about.metavar = _PLACEHOLDERS.get(form, "NAME")
        if get_origin(form) is Literal:
            about.help = f"{' | '.join(get_args(form))}. {about.help or ''}"
    return parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)


def _rank(parameter: inspect.Parameter) -> int:
    panel = get_args(parameter.annotation)[1].rich_help_panel
    return _ORDER.index(panel) if panel in _ORDER else len(_ORDER)


def _flags(kind: type, field: Field[Any]) -> Iterator[inspect.Parameter]:
    about, name = field.metadata, "--" + field.name.replace("_", "-")
    panel, help = about.get("group", _PANELS.get(kind.__name__)), about["help"]
    # A list's flag takes text, which the option then parses.
    form, default = (about["flag"] | None, None) if "flag" in about else (field.type, field.default)
    if field.type == bool | None:
        # Side by side, as Typer would show them, two long names are both cut short.
        help += " Put no- before the name to turn it off."
        yield _parameter(f"no_{field.name}", bool, False, Option(f"--no{name[1:]}", hidden=True))
    option = Option(name, *about.get("short", "").split(), help=help, rich_help_panel=panel)
    yield _parameter(field.name, form, default, option)


def _parameter(name: str, form: Any, default: Any, option: Any) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=default, annotation=Annotated[form, option])


def _take(values: dict[str, Any], name: str) -> Any:
    value = values.pop(name)
    return False if values.pop(f"no_{name}", False) else value
