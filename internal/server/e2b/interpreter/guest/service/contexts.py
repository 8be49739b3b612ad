"""Contexts: each is a name for a series of kernels, and runs one cell at a time."""

from __future__ import annotations

import os
import threading

from . import languages, limits
from .kernel import POLL_SECONDS, Kernel
from .languages import Cell, Language
from .limits import Refusal
from .stream import Stream


class Context:
    def __init__(self, owner: Contexts, language: Language, cwd: str, is_default: bool) -> None:
        self.id, self.language, self.cwd, self.is_default = os.urandom(16).hex(), language, cwd, is_default
        self._owner = owner
        self._turns = threading.Condition()
        self._queue: list[Stream] = []
        self._changing = threading.RLock()  # guards the two below
        self._kernel: Kernel | None = None
        self._removed = False

    def describe(self) -> dict[str, str]:
        return {"id": self.id, "language": self.language.name, "cwd": self.cwd}

    def start(self) -> Kernel:
        """Returns the kernel, which it starts if there is none."""
        with self._changing:
            if self._removed:
                raise Refusal(404, f"context {self.id} was removed; create another")
            if self._kernel is None:
                self._kernel = Kernel(self.language, self.cwd, self._owner.env, self._owner.sources)
            return self._kernel

    def restart(self) -> None:
        with self._changing:
            self._drop("was restarted")
            self.start()

    def remove(self) -> None:
        with self._changing:
            self._removed = True
            self._drop("was removed")

    def _drop(self, why: str) -> None:
        kernel, self._kernel = self._kernel, None
        if kernel:
            kernel.kill(why)

    def execute(self, cell: Cell, stream: Stream) -> None:
        with self._turns:
            self._queue.append(stream)
        try:
            self.language.check(cell)
            while not stream.abandoned():
                with self._turns:
                    ours = self._turns.wait_for(lambda: self._queue[0] is stream, POLL_SECONDS)
                if ours:
                    return self._run(cell, stream)
        except Refusal as refusal:
            stream.error("UsageError", str(refusal))
        finally:
            with self._turns:
                self._queue.remove(stream)
                self._turns.notify_all()

    def _run(self, cell: Cell, stream: Stream) -> None:
        with self._changing:
            kernel = self.start()
            if kernel.ending:
                self._drop(kernel.ending)
                stream.notice(f"this context has started again with no state, since its process {kernel.ending}")
                kernel = self.start()
        if not kernel.run(cell, self._owner.env, stream) and not stream.abandoned():
            stream.error("DeadKernelError", f"the context's process {kernel.ending}, and its state is lost")
            with self._changing:
                if self._kernel is kernel:
                    self._drop(kernel.ending)


class Contexts:
    def __init__(self, sources: dict[str, str], home: str, env: dict[str, str]) -> None:
        self.sources, self.env = sources, env
        self._home = home
        self._lock = threading.RLock()
        self._by_id: dict[str, Context] = {}
        for language in languages.PYTHON, languages.JAVASCRIPT, languages.BASH:
            if language.program(env):  # these cost nothing until they are used
                self._add(language, home, is_default=True)

    def all(self) -> list[Context]:
        with self._lock:
            return list(self._by_id.values())

    def find(self, context_id: str) -> Context:
        context = self._by_id.get(context_id)
        if context is None:
            raise Refusal(404, f"there is no context {context_id[:128]}; listCodeContexts lists them")
        return context

    def default(self, name: str) -> Context:
        language = languages.find(name)
        with self._lock:
            for context in self.all():
                if context.is_default and context.language is language:
                    return context
            context = self._add(language, self._home, is_default=True)
        return self._started(context)

    def create(self, name: str, cwd: str) -> Context:
        language, cwd = languages.find(name), os.path.normpath(os.path.join(self._home, cwd))
        return self._started(self._add(language, cwd, is_default=False))

    def remove(self, context_id: str) -> None:
        with self._lock:
            context = self._by_id.pop(self.find(context_id).id)
        context.remove()

    def _add(self, language: Language, cwd: str, is_default: bool) -> Context:
        with self._lock:
            if not is_default and sum(not other.is_default for other in self.all()) >= limits.CONTEXTS:
                raise Refusal(429, f"the sandbox has {limits.CONTEXTS} contexts besides the default ones; remove one")
            context = Context(self, language, cwd, is_default)
            self._by_id[context.id] = context
            return context

    def _started(self, context: Context) -> Context:
        try:
            context.start()
        except Refusal:
            with self._lock:
                self._by_id.pop(context.id, None)
            raise
        return context
