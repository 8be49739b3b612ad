"""A kernel: the process that holds a context's state, as the service sees it.

It reads requests from one pipe, and writes events to another, as lines of JSON:

    {"type": "started"}                             from now on, SIGINT interrupts the cell
    {"type": "result", "ack": 7, ...}               it then waits for the byte 7 on a third pipe
    {"type": "done", "count": 3, "error": {...}}    count 0 says that the kernel is ready

Its standard output and error are plain pipes, which its children share. They are emptied before each event
is passed on, and the wait for the ack keeps later output from overtaking a result.
"""

from __future__ import annotations

import codecs
import contextlib
import fcntl
import json
import math
import os
import select
import signal
import subprocess
import threading
import time
from typing import Mapping

from ..unnamed import unnamed_file
from . import limits
from .languages import Cell, Descriptors, Language
from .limits import Refusal
from .stream import Stream

POLL_SECONDS = 0.1
# How long the start of a line waits for its end, so that one print is one message.
HOLD_SECONDS = 0.2
HOLD_CHARACTERS = 32 << 10
REPEAT_INTERRUPT_SECONDS = 2
# More than a pipe holds, so that one read empties it.
PIPE_BYTES = 1 << 20
# Shell scripts take low descriptors for their own, and by custom 200 for a lock. setup.bash has those just below this.
FIRST_DESCRIPTOR = 210


class Run:
    """One request, until the kernel is done with it or has ended."""

    def __init__(self, count: int, request: str, stream: Stream | None, code: str = "") -> None:
        self.count, self.stream, self.code = count, stream, code
        self.unsent = memoryview(request.encode(errors="surrogateescape"))
        self.started = self.completed = False
        self.over = threading.Event()


class Output:
    """Turns a pipe's bytes into text, by whole lines where it can."""

    def __init__(self, name: str, fd: int) -> None:
        self.name, self.fd = name, fd
        self.held, self.held_since = "", 0.0
        self.last_words = b""
        self.open = True
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        os.set_blocking(fd, False)

    def read(self, stream: Stream | None) -> None:
        try:
            data = os.read(self.fd, PIPE_BYTES)
        except BlockingIOError:
            return
        self.open = bool(data)
        self.last_words = (self.last_words + data[-1024:])[-1024:]
        if stream and stream.wants_output():
            lines, newline, rest = (self.held + self._decoder.decode(data)).rpartition("\n")
            if newline or not self.held:
                self.held_since = time.monotonic()
            self.held = rest
            stream.output(self.name, lines + newline)
            if len(rest) > HOLD_CHARACTERS:
                self.flush(stream)

    def flush(self, stream: Stream | None, final: bool = False) -> None:
        text, self.held = self.held + self._decoder.decode(b"", final), ""
        if stream:
            stream.output(self.name, text)


class Kernel:
    def __init__(self, language: Language, cwd: str, env: Mapping[str, str], sources: Mapping[str, str]) -> None:
        """Returns once the kernel is ready."""
        self.ending = ""  # how the process ended, once it has
        self._language, self._env, self._count = language, env, 0
        self._line = bytearray()
        self._lock = threading.Lock()  # keeps the descriptors and the process id from being used once they are gone
        self._closed = self._reaped = False
        self._spawn(cwd)
        self._run = run = Run(0, language.greeting(sources, self._fds), None)
        try:
            threading.Thread(target=self._pump, daemon=True).start()
        except RuntimeError as error:
            self._close()
            raise crowded(language, error) from None
        deadline = time.monotonic() + limits.START_SECONDS
        while not self._advance(run):
            if time.monotonic() > deadline:
                self.kill(f"was not ready in {limits.START_SECONDS} s")
        if not run.completed:
            reason = self._outputs[1].last_words.decode(errors="replace").strip() or f"its process {self.ending}"
            raise Refusal(404, f"a {language.name} context cannot start: {reason}")

    def _spawn(self, cwd: str) -> None:
        language = self._language
        program = language.program(self._env)
        if program is None:
            raise Refusal(404, f"{language.name} needs {language.command}, which is not on the sandbox's PATH; use a template that has it")
        if not os.path.isdir(cwd) or not os.access(cwd, os.X_OK):
            raise Refusal(404, f"{cwd[:1024]} is not a directory that the sandbox's user can enter; make it, or give another cwd")
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:

            def pipe(we_write: bool) -> tuple[int, int]:
                read, write = os.pipe()
                near, far = (write, read) if we_write else (read, write)
                ours.callback(os.close, near)
                os.set_blocking(near, False)
                return near, raised(far, theirs)

            try:
                (self._requests, requests), (self._acks, acks) = pipe(True), pipe(True)
                (self._events, events), (stdout, their_stdout), (stderr, their_stderr) = pipe(False), pipe(False), pipe(False)
                self._exited, exit_signal = pipe(False)
                script = raised(unnamed_file(), ours) if language.reads_script else -1
                self._fds = Descriptors(requests, events, acks, script)
                self._process = subprocess.Popen(
                    [program, *language.argv(self._fds)],
                    cwd=cwd,
                    # With that, pip installs for the user on a system whose own packages it may not touch.
                    env={"PIP_BREAK_SYSTEM_PACKAGES": "1", **self._env, "PWD": cwd},
                    stdin=requests if language.reads_script else subprocess.DEVNULL,
                    stdout=their_stdout,
                    stderr=their_stderr,
                    pass_fds=(events, script) if language.reads_script else (requests, events, acks),
                    start_new_session=True,
                )
                threading.Thread(target=self._reap, args=(os.dup(exit_signal),), daemon=True).start()
            except (OSError, RuntimeError) as error:
                raise crowded(language, error) from None
            self._outputs = Output("stdout", stdout), Output("stderr", stderr)
            self._descriptors = ours.pop_all()

    def run(self, cell: Cell, env: Mapping[str, str], stream: Stream) -> bool:
        """Returns false if the kernel ended first. env is the sandbox's variables, as they are now."""
        self._count += 1
        stream.send({"type": "number_of_executions", "execution_count": self._count})
        changes = {name: env.get(name) for name in {*env, *self._env} - {"PWD"} if env.get(name) != self._env.get(name)}
        self._env = env
        run = Run(self._count, self._language.request(self._count, cell, changes, self._fds), stream, cell.code)
        with self._lock:
            if self._closed:
                return False
            if self._language.reads_script:
                os.ftruncate(self._fds.script, 0)
                os.pwrite(self._fds.script, self._language.script(cell.code).encode(), 0)
            self._run = run
        while not self._advance(run):
            if stream.abandoned():
                self._interrupt(run)
        return run.completed

    def kill(self, why: str) -> None:
        """Returns once the process has ended, with all that stayed in its group."""
        self.ending = self.ending or why
        self._signal(signal.SIGKILL)
        self._process.wait()

    def _advance(self, run: Run) -> bool:
        """Sends more of the request, or waits a moment. Returns whether the run is over."""
        with self._lock:
            if run.unsent and not self._closed:
                room = select.poll()
                room.register(self._requests, select.POLLOUT)
                try:
                    if room.poll(POLL_SECONDS * 1000):
                        run.unsent = run.unsent[os.write(self._requests, run.unsent) :]
                    return False
                except BlockingIOError:
                    return False
                except BrokenPipeError:
                    pass
        return run.over.wait(POLL_SECONDS)

    def _interrupt(self, run: Run) -> None:
        deadline, again = time.monotonic() + limits.INTERRUPT_SECONDS, 0.0
        while not run.over.is_set():
            if time.monotonic() > deadline:
                self.kill(f"was killed, as a cell whose caller had gone did not stop in {limits.INTERRUPT_SECONDS} s")
            elif run.started and time.monotonic() > again:
                self._signal(signal.SIGINT)
                again = time.monotonic() + REPEAT_INTERRUPT_SECONDS
            self._advance(run)

    def _signal(self, number: int) -> None:
        if not self._reaped:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)

    def _reap(self, exit_signal: int) -> None:
        """No pipe tells of the end, since children may hold them all."""
        status = self._process.wait()
        self.ending = self.ending or describe_exit(status)
        self._signal(signal.SIGKILL)
        self._reaped = True
        os.close(exit_signal)

    def _pump(self) -> None:
        """Runs between cells too, and then drops what it reads, so that nothing in the background blocks."""
        try:
            events_open, exited = True, False
            while not exited:
                poll = select.poll()
                for fd in [self._exited, *[self._events] * events_open, *(o.fd for o in self._outputs if o.open)]:
                    poll.register(fd, select.POLLIN)
                ready = dict(poll.poll(HOLD_SECONDS * 500 if any(o.held for o in self._outputs) else None))
                exited = self._exited in ready
                for output in self._outputs:
                    if output.fd in ready:
                        output.read(self._listener())
                    if output.held and time.monotonic() - output.held_since > HOLD_SECONDS:
                        output.flush(self._listener())
                if self._events in ready:
                    events_open = self._read_events()
            self._empty_outputs(final=True)
        finally:
            self._close()

    def _close(self) -> None:
        self.kill("could not be read from")
        with self._lock:
            self._closed = True
            self._descriptors.close()
            self._run.over.set()

    def _listener(self) -> Stream | None:
        run = self._run
        return None if run.over.is_set() else run.stream

    def _empty_outputs(self, final: bool) -> None:
        for output in self._outputs:
            output.read(self._listener())
            output.flush(self._listener(), final)

    def _read_events(self) -> bool:
        data = os.read(self._events, PIPE_BYTES)
        *ends, rest = data.split(b"\n")
        for end in ends:
            line, self._line = self._line + end, bytearray()
            with contextlib.suppress(ValueError, RecursionError):  # an interrupt can cut a line short
                event = json.loads(line, parse_constant=lambda _: None, parse_float=finite)
                if isinstance(event, dict):
                    self._handle(event)
        if len(self._line) <= 2 * limits.RESULT_BYTES:  # kernels trim what they send to RESULT_BYTES
            self._line += rest
        return bool(data)

    def _handle(self, event: dict[str, object]) -> None:
        run, stream, kind = self._run, self._listener(), event.get("type")
        if kind == "started":
            run.started = True
        elif kind == "result":
            self._empty_outputs(final=False)
            with contextlib.suppress(OSError, TypeError):
                os.write(self._acks, bytes([event.pop("ack", None)]))  # type: ignore[list-item]
            if stream:
                stream.result(event)
        elif kind == "done" and event.get("count") == run.count and not run.over.is_set():
            self._empty_outputs(final=True)
            error = event.get("error")
            if stream and isinstance(error, dict):
                name, value = str(error.get("name")), str(error.get("value"))
                stream.error(name, value, str(error.get("traceback") or quote(run.code, error.get("line")) + f"{name}: {value}\n"))
            run.completed, run.code = True, ""
            run.over.set()


def crowded(language: Language, error: Exception) -> Refusal:
    return Refusal(429, f"a {language.name} context cannot start: {error}; end some processes or contexts")


def raised(fd: int, owner: contextlib.ExitStack) -> int:
    """Moves a descriptor out of a script's way."""
    try:
        high = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, FIRST_DESCRIPTOR)
    finally:
        os.close(fd)
    owner.callback(os.close, high)
    return high


def finite(text: str) -> float | None:
    number = float(text)
    return number if math.isfinite(number) else None


def quote(code: str, line: object) -> str:
    """Is the traceback of a kernel that knows only the number of the line."""
    lines = code.split("\n")
    if isinstance(line, int) and 0 < line <= len(lines):
        return f"line {line}: {lines[line - 1].strip()[:1024]}\n"
    return ""


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    if status == -signal.SIGKILL:
        return "was killed by signal 9, perhaps because the sandbox ran out of memory"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"
