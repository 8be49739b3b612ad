"""Shell commands and the common magics of IPython."""

from __future__ import annotations

import contextlib
import importlib
import os
import re
import shlex
import shutil
import site
import subprocess
import sys
import time
from types import FrameType
from typing import Callable, Iterator

from ..unnamed import unnamed_file


class UsageError(Exception):
    pass


def check_line(line: str) -> None:
    name = line.split()[0]
    if name.startswith("%%"):
        raise UsageError(f"{name} is not at the start of the cell; put it on the first line")
    if name.startswith("%") and name not in LINE_MAGICS:
        raise unsupported(name)


def unsupported(name: str) -> UsageError:
    return UsageError(f"the magic {name} is not supported; there are !command, {', '.join([*LINE_MAGICS, *CELL_MAGICS])}")


def run_line(line: str, assigned: bool) -> object:
    """Is what a cell calls in place of a line that begins with ! or %."""
    caller = sys._getframe(1)
    if line.startswith("!"):
        return shell(expand(line.lstrip("!"), caller), capture=assigned or line.startswith("!!"))
    name, argument = [*line.split(maxsplit=1), ""][:2]
    if name == "%time":
        with timed():
            return evaluate(argument, caller)
    return LINE_MAGICS[name](expand(argument, caller))


def evaluate(source: str, frame: FrameType) -> object:
    try:
        code = compile(source, "<timed>", "eval", dont_inherit=True)
    except SyntaxError:
        code = None
    return eval(code or compile(source, "<timed>", "exec", dont_inherit=True), frame.f_globals, frame.f_locals)


FIELD = re.compile(r"\$\{[^}]*\}|\{\{(?P<literal>.*?)\}\}|\{(?P<expression>[A-Za-z_][^{}]*)\}|\$(?P<name>[A-Za-z_]\w*)")


def expand(text: str, frame: FrameType) -> str:
    """Fills in {expression} and $name. What Python does not know is left for the shell."""
    names = {**frame.f_globals, **frame.f_locals}

    def fill(field: re.Match[str]) -> str:
        if field["literal"] is not None:
            return "{" + field["literal"] + "}"
        if field["name"] in names and text.count("'", 0, field.start()) % 2 == 0:
            return str(names[field["name"]])
        if field["expression"]:
            with contextlib.suppress(Exception):
                value = eval(field["expression"], names)
                if not callable(value):  # as awk's {print} is
                    return str(value)
        return field[0]

    return FIELD.sub(fill, text)


def shell(command: str, capture: bool = False) -> list[str] | None:
    argv = [shutil.which("bash") or "/bin/sh", "-c", command]
    done = subprocess.run(argv, stdout=subprocess.PIPE if capture else None, encoding="utf-8", errors="replace")
    vars(sys.modules["__main__"])["_exit_code"] = done.returncode
    notice_packages()
    return done.stdout.splitlines() if capture else None


def notice_packages() -> None:
    """Makes what has just been installed importable. Python skips the user's packages if there were none at its start."""
    if site.ENABLE_USER_SITE and site.USER_SITE and site.USER_SITE not in sys.path and os.path.isdir(site.USER_SITE):
        sys.path.insert(sys.path.index("") + 1 if "" in sys.path else 0, site.USER_SITE)
        site.addsitedir(site.USER_SITE)
    importlib.invalidate_caches()


def pip(argument: str) -> None:
    shell(f"{shlex.quote(sys.executable)} -m pip {argument}")


def cd(argument: str) -> None:
    os.chdir(os.path.expanduser(unquote(argument) or "~"))
    os.environ["PWD"] = os.getcwd()
    print(os.getcwd())


def env(argument: str) -> object:
    if not argument:
        return dict(os.environ)
    name, *value = re.split(r"\s*=\s*|\s+", argument, maxsplit=1)
    if value:
        os.environ[name] = value[0]
        print(f"env: {name}={value[0]}")
        return None
    if name not in os.environ:
        raise UsageError(f"there is no variable {name}; set it with %env {name}=value")
    return os.environ[name]


def matplotlib(argument: str) -> None:
    if argument not in ("", "inline"):
        raise UsageError(f"%matplotlib {argument} is not supported; figures are always inline")
    if "matplotlib" in sys.modules:
        sys.modules["matplotlib"].use(f"module://{__package__}.figures")


def unquote(text: str) -> str:
    return text[1:-1] if re.fullmatch(r"""(['"]).*\1""", text) else text


@contextlib.contextmanager
def timed() -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    print(f"CPU time: {time.process_time() - cpu:.3g} s\nWall time: {time.perf_counter() - wall:.3g} s")


LINE_MAGICS: dict[str, Callable[[str], object]] = {
    "%cd": cd,
    "%env": env,
    "%ls": lambda argument: shell(f"ls {argument}"),
    "%matplotlib": matplotlib,
    "%pip": pip,
    "%pwd": lambda _: os.getcwd(),
    "%time": lambda _: None,  # run_line does it, since it needs the caller's frame
}
CELL_MAGICS = "%%bash", "%%sh", "%%time", "%%writefile"


@contextlib.contextmanager
def whole_cell(code: str) -> Iterator[str]:
    """Carries out a cell's %%magic, if it has one, and gives the Python that is left to run."""
    magic = re.match(r"(\s*)(%%\w+)(.*)\n?", code)
    if not magic:
        yield code
        return
    name, argument, body = magic[2], magic[3].strip(), code[magic.end() :]
    if name not in CELL_MAGICS:
        raise unsupported(name)
    if argument and name != "%%writefile":
        raise UsageError(f"{name} {argument} is not supported; give it no arguments")
    if name == "%%time":
        with timed():
            yield "\n" * magic[0].count("\n") + body
        return
    if name == "%%writefile":
        write_file(argument, body)
    else:
        run_script(name[2:], body)
    yield ""


def write_file(argument: str, body: str) -> None:
    append = re.match(r"(-a|--append)\s+", argument)
    path = os.path.expanduser(unquote(argument[append.end() if append else 0 :]))
    if not path or path.startswith("-"):
        raise UsageError("%%writefile takes a path, and -a before it to append")
    with open(path, "a" if append else "w", encoding="utf-8") as file:
        file.write(body if body.endswith("\n") else body + "\n")
    print("Appending to" if append else "Writing", path)


def run_script(program: str, body: str) -> None:
    """The script is not on standard input, where its own commands would read it."""
    with open(unnamed_file(), "w", encoding="utf-8") as script:
        script.write(body)
        script.flush()
        status = subprocess.run([program, f"/dev/fd/{script.fileno()}"], pass_fds=[script.fileno()]).returncode
    if status:
        raise subprocess.CalledProcessError(status, program)
