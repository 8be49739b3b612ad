"""The HTTP interface."""

from __future__ import annotations

import json
import socket
import socketserver
import threading
from http.server import BaseHTTPRequestHandler
from typing import Mapping

from . import limits
from .contexts import Contexts
from .languages import Cell
from .limits import Refusal
from .stream import Stream


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    block_on_close = False
    request_queue_size = 512

    def __init__(self, port: int, sandbox: str, contexts: Contexts) -> None:
        self.sandbox, self.contexts = sandbox, contexts
        self.places = threading.Semaphore(limits.CONNECTIONS)
        super().__init__(("127.0.0.1", port), Handler)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    timeout = limits.SOCKET_SECONDS
    disable_nagle_algorithm = True
    server: Server
    connection: socket.socket

    def serve(self) -> None:
        self.close_connection = True
        admitted = self.server.places.acquire(blocking=False)
        try:
            body = self.read_body()
            if not admitted:
                raise Refusal(429, f"{limits.CONNECTIONS} calls are running or waiting; let some end")
            self.check_caller()
            self.route(body)
        except Refusal as refusal:
            self.reply(refusal.status, str(refusal).encode(errors="replace"), "text/plain; charset=utf-8")
        finally:
            if admitted:
                self.server.places.release()

    do_GET = do_POST = do_PUT = do_DELETE = serve

    def log_message(self, format: str, *args: object) -> None:
        pass

    def check_caller(self) -> None:
        # A page in a browser, inside or through a preview, must not get to run code.
        if "Origin" in self.headers or self.headers.get("Host", "").partition(":")[0] not in ("localhost", "127.0.0.1"):
            raise Refusal(403, "the code interpreter takes no calls from browsers or previews; use the SDK")
        if self.headers.get("Paddock-Sandbox", self.server.sandbox) != self.server.sandbox:
            raise Refusal(421, "this service was copied from another sandbox")

    def read_body(self) -> Mapping[str, object]:
        try:
            size = int(self.headers.get("Content-Length", "0"))
            if not 0 <= size <= limits.REQUEST_BYTES:
                raise Refusal(413, f"the request is over {limits.REQUEST_BYTES >> 20} MiB; write data to a file")
            body = json.loads(self.rfile.read(size) or b"{}")
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            raise Refusal(400, "the body is not a JSON object; send one")
        return body

    def route(self, body: Mapping[str, object]) -> None:
        contexts = self.server.contexts
        call = [self.command, *self.path.partition("?")[0].split("/")[1:]]
        if call == ["POST", "execute"]:
            self.execute(body)
        elif call == ["GET", "health"]:
            self.reply_json("OK")
        elif call == ["GET", "contexts"]:
            self.reply_json([context.describe() for context in contexts.all()])
        elif call == ["POST", "contexts"]:
            allow_only(body, "language", "cwd")
            self.reply_json(contexts.create(text(body, "language"), text(body, "cwd")).describe())
        elif call[:2] == ["DELETE", "contexts"] and len(call) == 3:
            contexts.remove(call[2])
            self.reply_json({})
        elif call[:2] + call[3:] == ["POST", "contexts", "restart"]:
            contexts.find(call[2]).restart()
            self.reply_json({})
        elif call == ["PUT", "sandbox"]:
            contexts.env, self.server.sandbox = variables(body), text(body, "id")
            self.reply_json({})
        else:
            raise Refusal(404, "the code interpreter has no such route")

    def execute(self, body: Mapping[str, object]) -> None:
        allow_only(body, "code", "context_id", "language", "env_vars")
        cell = Cell(text(body, "code"), variables(body))
        context_id, language = text(body, "context_id"), text(body, "language")
        if body.get("code") is None:
            raise Refusal(400, "there is no code; give it as a string")
        if context_id and language:
            raise Refusal(400, "both context_id and language are set; give one of them")
        context = self.server.contexts.find(context_id) if context_id else self.server.contexts.default(language)
        self.begin(200, "application/x-ndjson", "Transfer-Encoding", "chunked")
        stream = Stream(self.connection)
        context.execute(cell, stream)
        stream.end()

    def begin(self, status: int, content_type: str, framing: str, value: str) -> None:
        self.send_response_only(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Connection", "close")
        self.send_header(framing, value)
        self.end_headers()

    def reply(self, status: int, body: bytes, content_type: str) -> None:
        self.begin(status, content_type, "Content-Length", str(len(body)))
        self.wfile.write(body)

    def reply_json(self, value: object) -> None:
        self.reply(200, json.dumps(value).encode(), "application/json")


def allow_only(body: Mapping[str, object], *names: str) -> None:
    for name, value in body.items():
        if name not in names and value is not None:
            raise Refusal(400, f"{name[:64]!r} is not supported; the fields are {', '.join(names)}")


def text(body: Mapping[str, object], name: str) -> str:
    value = body.get(name)
    if value is not None and not isinstance(value, str):
        raise Refusal(400, f"{name} is not a string; give one")
    return value or ""


def variables(body: Mapping[str, object]) -> dict[str, str]:
    env = body.get("env_vars")
    if env is None:
        return {}
    if not isinstance(env, dict) or not all(isinstance(value, str) for value in env.values()):
        raise Refusal(400, "env_vars is not an object of strings; give one")
    return env
