from __future__ import annotations

import math
import time
from typing import Literal

from ._transport import Call, Transport
from .types import Output, ProcessInfo

_FIRST_POLL_SECONDS = 0.02
_LAST_POLL_SECONDS = 1.0


class Process:
    """A command that was started, with all its descendants."""

    def __init__(self, transport: Transport, sandbox: str, info: ProcessInfo) -> None:
        self._transport, self._path = transport, ["sandboxes", sandbox, "processes", str(info.id)]
        self.id = info.id
        """Counts up from 1 in each sandbox."""
        self.info = info
        """As of the last call that described it."""

    def __repr__(self) -> str:
        return f"<Process {self.id} {self.info.command[:80]!r}>"

    def logs(self, *, encoding: Literal["utf8", "base64"] | None = None) -> Output:
        """Returns its state and its recent output."""
        output = self._transport.json(Output, Call("GET", [*self._path, "output"], {"encoding": encoding}))
        self.info = output.process
        return output

    def wait(self, *, timeout_seconds: float | None = None) -> Output:
        """Returns its logs once it has exited. A TimeoutError leaves it running."""
        deadline = math.inf if timeout_seconds is None else time.monotonic() + timeout_seconds
        pause = _FIRST_POLL_SECONDS
        while (output := self.logs()).process.running:
            left = deadline - time.monotonic()
            if not left > 0:
                raise TimeoutError(f"process {self.id} still runs after {timeout_seconds} seconds; wait again, or kill it")
            time.sleep(min(pause, left))
            pause = min(2 * pause, _LAST_POLL_SECONDS)
        return output

    def signal(self, name: str) -> None:
        """Sends a signal, such as "TERM", to its process group."""
        self._transport.read(Call("POST", [*self._path, "signal"], body={"signal": name}))

    def kill(self) -> None:
        """Returns once it and all its descendants are gone."""
        self._transport.read(Call("POST", [*self._path, "kill"]))
