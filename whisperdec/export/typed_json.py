"""Converting dataclasses to JSON values, and back with a check of each field's type."""

import math
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

_TIMES = ("start", "end", "duration")
_MAX_SECONDS = 1e9
_field_types = cache(get_type_hints)


def plain(value: Any) -> Any:
    """`value` as lists and dicts, with None in place of NaN and infinity."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    return value


def typed(value: Any, kind: Any, where: str = "") -> Any:
    """Convert a JSON value to the type `kind`. A ValueError names the field that does not fit."""
    if get_origin(kind) is UnionType:  # always `X | None`
        return None if value is None else typed(value, get_args(kind)[0], where)
    if get_origin(kind) is tuple:
        if isinstance(value, list):
            item_kind = get_args(kind)[0]
            return tuple(typed(item, item_kind, f"{where}[{i}]") for i, item in enumerate(value))
    elif is_dataclass(kind):
        if isinstance(value, dict):
            return _record(value, kind, where)
    elif kind is float:
        if isinstance(value, int | float | None):
            number = math.nan if value is None else float(value)
            if not where.endswith(_TIMES) or abs(number) < _MAX_SECONDS:
                return number
    elif isinstance(value, kind):
        return value
    raise ValueError(f"{where} is not valid")


def _record(content: dict[str, Any], kind: Any, where: str) -> Any:
    values = {}
    for field in fields(kind):
        name, place = field.name, f"{where}.{field.name}".lstrip(".")
        if name in content:
            values[name] = typed(content[name], _field_types(kind)[name], place)
        elif field.default is MISSING:
            raise ValueError(f"{place} is missing")
    return kind(**values)
