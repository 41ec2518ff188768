"""How an option is declared, and how its value is checked against the declaration."""

import os
from dataclasses import Field, dataclass, field, fields
from difflib import get_close_matches
from math import inf
from numbers import Integral, Real
from typing import Any, Literal, Self, get_args, get_origin

from whisperdec.errors import OptionError


def option(default: Any, help: str, **details: Any) -> Any:
    """Details: the `range` of a number, a `short` flag, and the `group` to list it under.

    An option that takes several forms has a function to `parse` them, and its `flag`'s type.
    """
    return field(default=default, metadata={"help": help, **details})


@dataclass(frozen=True)
class Checked:
    @classmethod
    def of(cls, keywords: dict[str, Any]) -> Self:
        """Build from a caller's keywords, refusing unknown ones."""
        known = [declared.name for declared in fields(cls)]
        for name in sorted(keywords.keys() - known):
            guess = get_close_matches(name, known, n=1)
            raise OptionError(f"unknown option {name!r}" + "".join(f": try {g}" for g in guess))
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
