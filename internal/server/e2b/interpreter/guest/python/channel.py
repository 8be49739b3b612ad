"""The kernel's end of the pipes that service/kernel.py describes."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import threading
from typing import Mapping, TypedDict


class Request(TypedDict):
    count: int
    code: str
    env: dict[str, str]
    changes: dict[str, str | None]


class Channel:
    def __init__(self, requests: int, events: int, acks: int) -> None:
        for fd in requests, events, acks:
            os.set_inheritable(fd, False)
        self.requests = open(requests, "rb")
        self._events, self._acks = events, acks
        self._lock = threading.RLock()
        self._serial = 0
        self._pid = os.getpid()

    def forked(self) -> bool:
        """Says whether this is a child of the kernel, which must leave the pipes alone."""
        return os.getpid() != self._pid

    def receive(self) -> Request | None:
        line = self.requests.readline()
        request: Request | None = json.loads(line) if line else None
        return request

    def send(self, event: Mapping[str, object]) -> None:
        for stream in sys.stdout, sys.stderr:
            with contextlib.suppress(Exception):  # a cell may have closed it, or put anything there
                stream.flush()
        # The first newline ends a line that an interrupt cut short.
        unsent = memoryview(f"\n{json.dumps(event)}\n".encode())
        with self._lock:
            while unsent:
                unsent = unsent[os.write(self._events, unsent) :]

    def send_result(self, fields: Mapping[str, object], is_main: bool) -> None:
        if self.forked():
            print(fields.get("text", ""))
            return
        with self._lock:
            self._serial = (self._serial + 1) % 256
            self.send({**fields, "type": "result", "is_main_result": is_main, "ack": self._serial})
            while os.read(self._acks, 1) not in (bytes([self._serial]), b""):
                pass


channel = Channel(*map(int, sys.argv[1:4]))
