"""How an option is declared, and how its value is checked against the declaration."""

import inspect
import os
from collections.abc import Callable, Collection, Iterable
from dataclasses import Field, dataclass, field, fields
from difflib import get_close_matches
from functools import wraps
from math import inf
from numbers import Integral, Real
from typing import Any, Literal, ParamSpec, Self, TypeVar, get_args, get_origin

from whisperdec.errors import OptionError

P = ParamSpec("P")
T = TypeVar("T")


def option(default: Any, help: str, **details: Any) -> Any:
    """Declare an option. `details`: a number's `range`, a `short` flag, and its help `group`.

    An option that takes several forms has a function to `parse` them, and its `flag`'s type.
    """
    return field(default=default, metadata={"help": help, **details})


def checks_keywords(function: Callable[P, T]) -> Callable[P, T]:
    """Make a public call raise `OptionError` for a keyword that it does not take."""
    known = inspect.signature(function).parameters

    @wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> T:
        _refuse_unknown(keywords, known)
        return function(*arguments, **keywords)

    return checked


@dataclass(frozen=True)
class Checked:
    """A set of options, which refuses unknown names and values that do not fit."""

    def __new__(cls, /, *values: Any, **keywords: Any) -> Self:
        _refuse_unknown(keywords, [declared.name for declared in fields(cls)])
        return super().__new__(cls)

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> Self:
        """Build from a caller's keywords."""
        return cls(**keywords)

    def __post_init__(self) -> None:
        for declared in fields(self):
            value = getattr(self, declared.name)
            if parse := declared.metadata.get("parse"):
                try:
                    object.__setattr__(self, declared.name, () if value is None else parse(value))
                except (ValueError, TypeError, OverflowError) as error:
                    raise OptionError(f"{declared.name} cannot be read: {error}") from error
            elif value is not declared.default and (wanted := _unmet(declared, value)):
                raise OptionError(f"{declared.name} must be {wanted}, not {value!r}")

    @property
    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults, as keywords."""
        pairs = vars(self).items()
        return {
            name: value for name, value in pairs if value not in (getattr(type(self), name), [])
        }

    def refuse(self, other: str, *names: str) -> None:
        """Fail if any of the named options was given, since `other` leaves it without effect."""
        for name in filter(self.given.__contains__, names):
            raise OptionError(f"{name} cannot be honoured with {other}")

    def only(self, call: str, *names: str) -> None:
        """Fail if any but the named options was given."""
        self.refuse(call, *(name for name in self.given if name not in names))


def _refuse_unknown(names: Iterable[str], known: Collection[str]) -> None:
    for name in sorted(set(names).difference(known)):
        # The second kind of guess is for a name cut short, such as prompt for initial_prompt.
        guesses = get_close_matches(name, known) or [k for k in known if name in k.split("_")]
        advice = f": try {' or '.join(guesses)}" if guesses else ""
        raise OptionError(f"unknown option {name!r}{advice}")


def _unmet(declared: Field[Any], value: Any) -> str | None:
    """What the value should have been, if it is not."""
    kinds = get_args(declared.type) or (declared.type,)
    literal = next((k for k in (declared.type, *kinds) if get_origin(k) is Literal), None)
    if literal and value not in get_args(literal):
        return "one of " + ", ".join(get_args(literal))
    if "range" in declared.metadata:
        low, high = declared.metadata["range"]
        kind, name = (Integral, "a whole number") if int in kinds else (Real, "a number")
        if not (isinstance(value, kind) and low <= value <= high):
            return f"{name} from {low} to {high}" if high < inf else f"{name}, {low} or more"
    if str in kinds and not isinstance(value, str | os.PathLike):
        return "a string"
    if bool in kinds and not isinstance(value, bool):
        return "True or False"
    return None
