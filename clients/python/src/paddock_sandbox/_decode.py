"""Turns the JSON of an answer into the classes of the module types."""

from __future__ import annotations

import dataclasses
import functools
import json
import re
from datetime import datetime
from types import UnionType
from typing import TypeVar, cast, get_args, get_origin, get_type_hints

from ._errors import error_of

T = TypeVar("T")


def decode(kind: type[T], data: bytes) -> T:
    try:
        return cast(T, _convert(kind, json.loads(data)))
    except (ValueError, TypeError) as cause:
        raise error_of(data) from cause


def _convert(kind: object, value: object) -> object:
    origin, inner = get_origin(kind), get_args(kind)
    if origin is UnionType:  # X | None
        return _convert(inner[0], value)
    if origin is list and isinstance(value, list):
        return [_convert(inner[0], item) for item in value]
    if origin is dict and isinstance(value, dict):
        return {key: _convert(inner[1], item) for key, item in value.items()}
    if kind is datetime and isinstance(value, str):
        return _time_of(value)
    if origin is None and isinstance(kind, type):
        if dataclasses.is_dataclass(kind) and isinstance(value, dict):
            # A field that a later daemon has added is passed over.
            return kind(**{name: _convert(hint, value[key]) for name, key, hint in _fields(kind) if value.get(key) is not None})
        if kind is float and isinstance(value, int):
            return float(value)
        if isinstance(value, kind):
            return value
    raise TypeError(f"expected {kind}, and got {type(value).__name__}")


def _time_of(text: str) -> datetime:
    """Python 3.10 takes neither a Z nor a fraction of any length but 3 and 6."""
    text = re.sub(r"\.(\d+)", lambda match: "." + match[1][:6].ljust(6, "0"), text)
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


@functools.cache
def _fields(kind: type) -> list[tuple[str, str, object]]:
    """Returns each field's name, its name in JSON, which may be a keyword, and its type."""
    return [(name, name.removesuffix("_"), hint) for name, hint in get_type_hints(kind).items()]
