"""Turns a notebook's syntax into Python, line for line."""

from __future__ import annotations

import ast
import re

from . import magics

MAGIC = re.compile(r"(?P<before>[ \t]*(?:[\w.]+(?:\s*,\s*[\w.]+)*\s*=\s*)?)(?P<magic>(?:!|%+(?=[A-Za-z]))(?:\\\n|.)*)")
# What decides whether a newline ends a statement.
TOKEN = re.compile(
    r"""\#.*
    | '''(?:\\[\s\S]|[^\\])*?(?:'''|\Z) | \"\"\"(?:\\[\s\S]|[^\\])*?(?:\"\"\"|\Z)
    | '(?:\\[\s\S]|[^\\'\n])*' | "(?:\\[\s\S]|[^\\"\n])*"
    | \\\n | [][(){}\n]""",
    re.VERBOSE,
)


def dedent(code: str) -> str:
    """Takes the indent of the first line of code from every line that has it, as in a template string."""
    code = code.replace("\r\n", "\n")
    first = re.search(r"^([ \t]*)[^\s#]", code, re.MULTILINE)
    return re.sub(f"(?m)^{first[1]}", "", code) if first and first[1] else code


def translate(code: str) -> str:
    """Replaces each !command and %magic with a call. An unknown one is refused before anything runs."""
    if not re.search(r"(?m)(^|=)[ \t]*[!%]", code):
        return code
    pieces, at = [], 0
    while at < len(code):
        magic = MAGIC.match(code, at)
        if magic:
            line = magic["magic"].replace("\\\n", " ").strip()
            magics.check_line(line)
            # The call spans as many lines as the magic did.
            gap = "\n" * magic["magic"].count("\n")
            pieces.append(f"{magic['before']}__magic__({line!r}, {'=' in magic['before']}{gap})")
            at = magic.end()
        end = end_of_statement(code, at)
        pieces.append(code[at:end])
        at = end
    return "".join(pieces)


def end_of_statement(code: str, start: int) -> int:
    depth = 0
    for token in TOKEN.finditer(code, start):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if token[0] == "\n" and depth <= 0:
            return token.end()
    return len(code)


def ends_in_semicolon(source: str, last: ast.stmt) -> bool:
    line = re.split("\r|\n", source)[(last.end_lineno or 1) - 1]
    return line.encode()[last.end_col_offset :].lstrip().startswith(b";")
