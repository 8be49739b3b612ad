"""Describes an exception as if the cell had been the whole program."""

from __future__ import annotations

import linecache
import traceback

MAX_CHARACTERS = 64 << 10


def describe(error: BaseException) -> dict[str, str]:
    try:
        value = str(error)
    except BaseException:
        value = "<str() of the exception failed>"
    try:
        text = format_exception(error)
    except BaseException:  # an exception's own methods may do anything
        text = ""
    return {"name": shorten(type(error).__name__), "value": shorten(value), "traceback": shorten(text)}


def format_exception(error: BaseException) -> str:
    if isinstance(error, SyntaxError) and not error.text and error.filename and error.lineno:
        error.text = linecache.getline(error.filename, error.lineno)
    top = traceback.TracebackException.from_exception(error)
    # What comes before the cell is the kernel, and the event loop that it runs.
    in_cell = [i for i, frame in enumerate(top.stack) if frame.filename.startswith("<cell ")]
    del top.stack[: in_cell[0] if in_cell else None]
    pending, seen = [top], set()
    while pending:
        each = pending.pop()
        seen.add(id(each))
        each.stack[:] = [frame for frame in each.stack if not frame.filename.startswith("<paddock/")]
        related = each.__cause__, each.__context__, *(getattr(each, "exceptions", None) or ())
        pending += [other for other in related if other and id(other) not in seen]
    return "".join(top.format()).replace(f"{__package__}.magics.", "")


def shorten(text: str) -> str:
    half = MAX_CHARACTERS // 2
    return text if len(text) <= MAX_CHARACTERS else f"{text[:half]}\n[{len(text) - 2 * half} characters dropped]\n{text[-half:]}"
