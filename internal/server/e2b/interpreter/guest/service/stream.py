"""The answer to one execution: a line of JSON for each message, within the limits."""

from __future__ import annotations

import json
import select
import socket
import threading
import time
from typing import Mapping

from . import limits

# Node's fetch gives up on a body that is silent for five minutes, and to the daemon only traffic is use.
HEARTBEAT_SECONDS = 10


def encode(message: Mapping[str, object]) -> bytes:
    """The SDK decodes each chunk on its own, so a character must be one byte."""
    return json.dumps(message, ensure_ascii=True, separators=(",", ":")).encode() + b"\n"


class Stream:
    def __init__(self, client: socket.socket) -> None:
        self._client = client
        self._hangup = select.poll()
        self._hangup.register(client, select.POLLIN)
        self._sending = threading.Lock()
        self._sent_at = time.monotonic()
        self._gone = False
        self._output_bytes = self._result_bytes = self._results = 0

    def abandoned(self) -> bool:
        """Says whether the client has gone. Whoever waits calls this often, which also keeps the connection alive."""
        if self._hangup.poll(0):  # nothing follows a request but its end
            self._gone = True
        elif time.monotonic() - self._sent_at > HEARTBEAT_SECONDS:
            self.send({"type": "heartbeat"})
        return self._gone

    def wants_output(self) -> bool:
        return not self._gone and self._output_bytes <= limits.OUTPUT_BYTES

    def output(self, name: str, text: str) -> None:
        if not text or not self.wants_output():
            return
        line = encode({"type": name, "text": text})
        self._output_bytes += len(line)
        if self._output_bytes <= limits.OUTPUT_BYTES:
            self._write(line)
        else:
            self.notice(f"the output passed {limits.OUTPUT_BYTES >> 20} MiB, and the rest is dropped; write it to a file")

    def result(self, fields: Mapping[str, object]) -> None:
        if self._results > limits.RESULTS:
            return
        line = encode(fields)
        self._results += 1
        self._result_bytes += len(line)
        if self._results <= limits.RESULTS and self._result_bytes <= limits.ALL_RESULTS_BYTES:
            self._write(line)
        else:
            self._results = limits.RESULTS + 1
            self.notice(
                f"the results passed {limits.RESULTS} or {limits.ALL_RESULTS_BYTES >> 20} MiB, and the rest are dropped; "
                "write them to files"
            )

    def error(self, name: str, value: str, traceback: str = "") -> None:
        self.send({"type": "error", "name": name, "value": value, "traceback": traceback or f"{name}: {value}\n"})

    def notice(self, text: str) -> None:
        self.send({"type": "stderr", "text": f"paddock: {text}\n"})

    def send(self, message: Mapping[str, object]) -> None:
        self._write(encode(message))

    def end(self) -> None:
        self._write(b"")
        self._gone = True

    def _write(self, chunk: bytes) -> None:
        """Blocks while the client reads nothing, and so in the end does the cell."""
        with self._sending:
            self._sent_at = time.monotonic()
            try:
                if not self._gone:
                    self._client.sendall(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            except OSError:
                self._gone = True
