"""How the kernel of each language is started, and what it is sent."""

from __future__ import annotations

import json
import re
import shlex
import shutil
import sys
from typing import Mapping, NamedTuple

from . import limits
from .limits import Refusal


class Cell(NamedTuple):
    code: str
    env: Mapping[str, str]  # for this cell alone


class Descriptors(NamedTuple):
    """What a kernel inherits besides its standard streams."""

    requests: int
    events: int
    acks: int
    script: int  # a file that holds the current cell, for a language that wants one


class Language:
    """Its kernel takes lines of JSON: the sources, and then each request."""

    reads_script = False

    def __init__(self, name: str, command: str, *arguments: str) -> None:
        self.name, self.command, self.arguments = name, command, arguments

    def program(self, env: Mapping[str, str]) -> str | None:
        return shutil.which(self.command, path=env.get("PATH"))

    def argv(self, fds: Descriptors) -> list[str]:
        return [*self.arguments, str(fds.requests), str(fds.events), str(fds.acks), self.name]

    def greeting(self, sources: Mapping[str, str], fds: Descriptors) -> str:
        return json.dumps(sources) + "\n"

    def request(self, count: int, cell: Cell, changes: Mapping[str, str | None], fds: Descriptors) -> str:
        """changes are to the sandbox's own variables, and last."""
        return json.dumps({"count": count, "code": cell.code, "env": cell.env, "changes": changes}) + "\n"

    def script(self, code: str) -> str:
        return code

    def check(self, cell: Cell) -> None:
        env = "".join(name + value for name, value in cell.env.items())
        try:
            code_bytes, env_bytes = len(cell.code.encode()), len(env.encode())
        except UnicodeError:
            raise Refusal(400, "the code or envs have half of a surrogate pair; send whole characters") from None
        if code_bytes > limits.CODE_BYTES:
            raise Refusal(413, f"the code is over {limits.CODE_BYTES >> 20} MiB; write data to a file, and have the code read it")
        if env_bytes > limits.ENV_BYTES:
            raise Refusal(413, f"envs are over {limits.ENV_BYTES >> 10} KiB; write data to a file, and have the code read it")
        if "\0" in cell.code or "\0" in env:
            raise Refusal(400, "the code or envs have a NUL character; write it as an escape, or put the data in a file")
        for name in cell.env:
            if not NAME.fullmatch(name):
                raise Refusal(400, f"{name[:64]!r} in envs is no name for a variable; use letters, digits and _")


NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Bash(Language):
    """Its kernel is an interactive shell, and requests are what is typed at it."""

    reads_script = True

    def argv(self, fds: Descriptors) -> list[str]:
        return list(self.arguments)

    def script(self, code: str) -> str:
        """An interactive shell goes on with the next command after ${name?}, so a cell with that guard is made one command."""
        return f"{{ :; {code}\n}}" if re.search(r"\$\{\w+:?\?", code) else code

    def greeting(self, sources: Mapping[str, str], fds: Descriptors) -> str:
        return f"set +o history +H; __paddock_events={fds.events}\n" + sources["bash/setup.bash"]

    def request(self, count: int, cell: Cell, changes: Mapping[str, str | None], fds: Descriptors) -> str:
        steps = [
            f"builtin unset {name}" if value is None else f"builtin export {name}={shlex.quote(value)}"
            for name, value in changes.items()
            if NAME.fullmatch(name)
        ]
        steps += [
            shlex.join(["__paddock_begin", str(count), *(f"{name}={value}" for name, value in cell.env.items())]),
            f"builtin source /dev/fd/{fds.script} </dev/null >&208 2>&209",
            "__paddock_done",
        ]
        # An interrupt that came too late may still discard the start of a line.
        return "\n" + "; ".join(steps) + "\n"


# The directory that -c puts on the path must wait until the kernel's own imports are done.
_PYTHON = """\
import sys; sys.path[:] = filter(None, sys.path); import json
sources = json.loads(open(int(sys.argv[1]), "rb", closefd=False).readline())
exec(compile(sources["boot.py"], "<paddock/boot.py>", "exec")); boot(sources, "python.main")"""

_NODE = """{
const chunks = [];
do {
  const chunk = Buffer.alloc(65536);
  chunks.push(chunk.subarray(0, fs.readSync(+process.argv[1], chunk)));
} while (chunks.at(-1).length && chunks.at(-1).at(-1) !== 10);
const sources = JSON.parse(Buffer.concat(chunks)), builtin = require, loaded = {};
const load = (name) => {
  if (!name.startsWith("./")) return builtin(name);
  if (!loaded[name]) {
    const file = "javascript" + name.slice(1);
    vm.compileFunction(sources[file], ["exports", "require"], { filename: `<paddock/${file}>` })(loaded[name] = {}, load);
  }
  return loaded[name];
};
load("./main.js");
}"""

PYTHON = Language("python", sys.executable, "-u", "-c", _PYTHON)
# Among the internals is Node's own parser.
JAVASCRIPT = Language("javascript", "node", "--expose-internals", "-e", _NODE)
TYPESCRIPT = Language("typescript", "node", *JAVASCRIPT.arguments)
BASH = Bash("bash", "bash", "--noprofile", "--norc", "--noediting", "-i")

_BY_NAME = {
    **{language.name: language for language in (PYTHON, JAVASCRIPT, TYPESCRIPT, BASH)},
    **{"": PYTHON, "py": PYTHON, "js": JAVASCRIPT, "ts": TYPESCRIPT, "sh": BASH, "shell": BASH},
}


def find(name: str) -> Language:
    language = _BY_NAME.get(name.lower())
    if language is None:
        raise Refusal(
            404,
            f"the language {name[:64]!r} is not supported; use python, javascript, typescript or bash, or commands.run",
        )
    return language
