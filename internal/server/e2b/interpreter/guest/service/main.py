"""Binds the port and leaves the service running behind it. Exiting with 0 tells the daemon that it listens."""

from __future__ import annotations

import errno
import http.client
import json
import os
import sys

from .contexts import Contexts
from .routes import Server


def main(sources: dict[str, str]) -> None:
    port, sandbox = int(sys.argv[1]), sys.argv[2]
    home = "/home/user" if os.access("/home/user", os.X_OK) else os.getcwd()
    try:
        server = Server(port, sandbox, Contexts(sources, home, dict(os.environ)))
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        hand_over(port, sandbox)
        return
    if os.fork():
        os._exit(0)
    os.setsid()
    os.chdir("/")
    nowhere = os.open(os.devnull, os.O_RDWR)
    for fd in 0, 1, 2:
        os.dup2(nowhere, fd)
    while True:  # serve_forever would wake an idle sandbox twice a second
        server.handle_request()


def hand_over(port: int, sandbox: str) -> None:
    """Gives this sandbox's variables to a service that runs already, which may have been copied from another."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
    try:
        connection.request("PUT", "/sandbox", json.dumps({"id": sandbox, "env_vars": dict(os.environ)}))
        connection.getresponse()
    except (OSError, http.client.HTTPException):
        sys.exit(f"another program has port {port}; end it")
