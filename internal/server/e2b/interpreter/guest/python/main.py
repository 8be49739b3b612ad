"""The Python kernel: runs cells in one namespace."""

from __future__ import annotations

import __future__
import ast
import builtins
import contextlib
import io
import linecache
import os
import signal
import sys
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Coroutine, Iterator, Mapping

from . import libraries, magics, results, syntax, tracebacks
from .channel import Request, channel

if TYPE_CHECKING:
    import asyncio

CO_COROUTINE = 0x80
FUTURE_FLAGS = __future__.annotations.compiler_flag


class Interpreter:
    def __init__(self, namespace: dict[str, object]) -> None:
        self.namespace = namespace
        self._flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        self._interruptible = False
        # It runs only under a cell that awaits, so that the others may call asyncio.run.
        self._loop: asyncio.AbstractEventLoop | None = None

    def serve(self) -> None:
        channel.send({"type": "done", "count": 0})
        while True:
            signal.signal(signal.SIGINT, self._interrupt)  # the last cell may have set another handler
            self._idle()
            request = channel.receive()
            if request is None:
                return
            set_variables(request["changes"])
            with variables(request["env"]):
                error = self._attempt(request)
            channel.send({"type": "done", "count": request["count"], "error": error})

    def _interrupt(self, number: int, frame: object) -> None:
        if self._interruptible:
            raise KeyboardInterrupt

    def _idle(self) -> None:
        """Lets the tasks of earlier cells run until a request comes."""
        loop = self._loop
        if loop and not loop.is_closed():
            loop.add_reader(channel.requests, loop.stop)
            with contextlib.suppress(SystemExit, KeyboardInterrupt):  # a task's own
                loop.run_forever()
            loop.remove_reader(channel.requests)

    def _attempt(self, request: Request) -> dict[str, str] | None:
        try:
            try:
                self._interruptible = True
                channel.send({"type": "started"})
                self._execute(request["code"], f"<cell {request['count']}>")
            finally:
                try:
                    if channel.forked():
                        os._exit(exit_status(sys.exc_info()[1]))
                    libraries.show_figures()
                finally:
                    self._interruptible = False
        except BaseException as error:
            self._interruptible = False
            return tracebacks.describe(error)
        return None

    def _execute(self, code: str, name: str) -> None:
        magics.notice_packages()
        code = syntax.dedent(code)
        linecache.cache[name] = (len(code), None, [line + "\n" for line in code.split("\n")], name)
        with magics.whole_cell(code) as rest:
            source = syntax.translate(rest)
            tree = compile(source, name, "exec", self._flags | ast.PyCF_ONLY_AST, dont_inherit=True)
            assert isinstance(tree, ast.Module)
            last = tree.body[-1] if tree.body else None
            shown = None
            if isinstance(last, ast.Expr) and not syntax.ends_in_semicolon(source, last):
                shown = ast.Expression(last.value)
                tree.body.pop()
            statements = compile(tree, name, "exec", self._flags, dont_inherit=True)
            self._flags |= statements.co_flags & FUTURE_FLAGS
            value = self._evaluate(statements, compile(shown or "None", name, "eval", self._flags, dont_inherit=True))
        if value is not None and not channel.forked():
            self.namespace["_"] = value
            channel.send_result(results.represent(value), is_main=True)

    def _evaluate(self, statements: CodeType, expression: CodeType) -> object:
        async def under_loop() -> object:
            for code in statements, expression:
                value = eval(code, self.namespace)
                if code.co_flags & CO_COROUTINE:
                    value = await value
            return value

        if (statements.co_flags | expression.co_flags) & CO_COROUTINE:
            return self._await(under_loop())
        exec(statements, self.namespace)
        return eval(expression, self.namespace)

    def _await(self, coroutine: Coroutine[object, object, object]) -> object:
        import asyncio  # it is slow to import, and few cells need it

        if self._loop is None or self._loop.is_closed():
            self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        task = self._loop.create_task(coroutine)
        try:
            return self._loop.run_until_complete(task)
        finally:
            if task.cancel():  # it was interrupted, and must clean up before the next cell
                with contextlib.suppress(asyncio.CancelledError):
                    self._loop.run_until_complete(task)


def exit_status(error: BaseException | None) -> int:
    if isinstance(error, SystemExit) and not isinstance(error.code, str):
        return error.code or 0
    return int(error is not None)


def set_variables(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextlib.contextmanager
def variables(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    set_variables(values)
    yield
    set_variables(before)


def main(sources: dict[str, str]) -> None:
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Pickle, and so multiprocessing, look for a cell's definitions in __main__.
    module = sys.modules["__main__"] = ModuleType("__main__")
    # The usual exit and quit close standard input too.
    vars(builtins).update(display=results.display, exit=sys.exit, quit=sys.exit, __magic__=magics.run_line)
    vars(module)["__builtins__"] = builtins
    sys.argv[:] = [""]
    # The working directory comes after the standard library, so that a file named random.py breaks nothing.
    library = [i for i, entry in enumerate(sys.path) if entry.startswith(os.path.dirname(os.__file__))]
    sys.path.insert(max(i for i in library if not sys.path[i].endswith("-packages")) + 1, "")
    libraries.install_hooks()
    Interpreter(vars(module)).serve()
    os._exit(0)  # whatever threads there are
