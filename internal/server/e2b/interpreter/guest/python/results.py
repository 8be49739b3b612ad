"""Turns a value into the fields of a result."""

from __future__ import annotations

import base64
import json
import sys
from typing import Any, Callable, Mapping

from .channel import channel

MAX_BYTES = 16 << 20
MAX_TEXT_CHARACTERS = 1 << 20
MAX_TABLE_CELLS = 250_000

# Each field is also the name of a method: _repr_html_, and so on.
FIELDS = {
    "text/html": "html",
    "text/markdown": "markdown",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "text/latex": "latex",
    "application/json": "json",
    "application/javascript": "javascript",
}


def display(*values: object, raw: bool = False, **_: object) -> None:
    """Sends each value as a result. With raw, each is a dictionary of representations by MIME type."""
    for value in values:
        if raw and not isinstance(value, Mapping):
            raise TypeError("display(raw=True) takes dictionaries by MIME type, such as {'text/html': '<b>text</b>'}")
        fields = trim(from_bundle(value)) if raw and isinstance(value, Mapping) else represent(value)
        channel.send_result(fields, is_main=False)


def represent(value: object) -> dict[str, object]:
    """The SDK's users expect a string's text to be the string, with no quotes."""
    fields: dict[str, object] = {"text": str(value) if isinstance(value, str) else repr(value)}
    if is_a(value, "matplotlib.figure", "Figure"):
        from . import figures

        return trim({**fields, **figures.render(value)})
    bundle = call(value, "_repr_mimebundle_", include=None, exclude=None)
    if isinstance(bundle, Mapping):
        fields.update(from_bundle(bundle))
    for field in FIELDS.values():
        if field not in fields:
            fields[field] = encode(field, call(value, f"_repr_{field}_"))
    if fields.get("json") is None and isinstance(value, (dict, list)):
        fields["json"] = value
    if is_a(value, "pandas", "DataFrame"):
        fields["data"] = attempt("the table's data", lambda: columns(value))
    return trim(fields)


def is_a(value: object, module: str, name: str) -> bool:
    """Imports nothing: a library that is not loaded has no instances."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def call(value: object, method: str, **arguments: None) -> object:
    """Looks in the class, since some objects claim to have every attribute, and a class is not its instance."""
    if not callable(getattr(type(value), method, None)):
        return None
    data = attempt(method, lambda: getattr(value, method)(**arguments))
    return data[0] if isinstance(data, tuple) and len(data) == 2 else data  # the second is metadata


def attempt(what: str, make: Callable[[], object]) -> object:
    """One representation that fails leaves the others."""
    try:
        return make()
    except NotImplementedError:
        pass
    except Exception as error:
        notice(f"{what} is left out: {type(error).__name__}: {error}")
    return None


def notice(text: str) -> None:
    print(f"paddock: {text}", file=sys.stderr)


def from_bundle(bundle: Mapping[object, object]) -> dict[str, object]:
    """Types that the SDK has no field for keep their names, and it lists them under extra."""
    names = {"text/plain": "text", **FIELDS}
    types = (mime for mime in bundle if isinstance(mime, str) and "/" in mime)
    return {names.get(mime, mime): encode(names.get(mime, mime), bundle[mime]) for mime in types}


def encode(field: str, data: object) -> object:
    if isinstance(data, (bytes, bytearray)):
        is_text = field in ("text", "html", "markdown", "svg", "latex", "javascript")
        return data.decode(errors="replace") if is_text else base64.b64encode(data).decode()
    return data if isinstance(data, str) or "json" in field else None


def columns(table: Any) -> dict[str, list[object]]:
    if table.size > MAX_TABLE_CELLS:
        raise ValueError(f"it has over {MAX_TABLE_CELLS} cells; show a part, or write it to a file")
    return {
        str(name): [None if missing else cell for cell, missing in zip(column.tolist(), column.isna())]
        for name, column in table.items()
    }


def plain(value: object, lenient: bool) -> object:
    """Is what stands in JSON for a value of a type that JSON lacks."""
    for method in "isoformat", "tolist":
        if hasattr(type(value), method):
            return getattr(value, method)()
    if lenient:
        return str(value)
    raise TypeError


def trim(fields: Mapping[str, object]) -> dict[str, object]:
    """Keeps what is JSON, smallest first, while it fits."""
    encoded = {}
    for name, value in fields.items():
        if name == "text" and isinstance(value, str) and len(value) > MAX_TEXT_CHARACTERS:
            value = f"{value[:MAX_TEXT_CHARACTERS]}\n[{len(value) - MAX_TEXT_CHARACTERS} characters dropped]"
        try:
            if value is not None:
                encoded[name] = json.dumps(value, default=lambda other: plain(other, lenient=name == "data"))
        except (TypeError, ValueError, RecursionError):
            pass
    kept, room = {}, MAX_BYTES
    for name in sorted(encoded, key=lambda name: len(encoded[name])):
        room -= len(encoded[name]) + len(name)
        if room >= 0:
            kept[name] = json.loads(encoded[name])
        else:
            notice(f"{name} is left out of a result, which may have {MAX_BYTES >> 20} MiB; write it to a file")
    return kept
