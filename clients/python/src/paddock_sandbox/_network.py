"""The ways into and out of a sandbox."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING

from ._transport import Call, Transport
from .options import PreviewOptions
from .types import Egress, EgressLog, Preview

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Previews:
    """Links to a sandbox's ports."""

    def __init__(self, transport: Transport, sandbox: str) -> None:
        self._transport, self._path = transport, ["sandboxes", sandbox, "previews"]

    def create(self, port: int, **options: Unpack[PreviewOptions]) -> Preview:
        """Makes a link, which is private by default. Nothing need listen on the port yet."""
        return self._transport.json(Preview, Call("POST", self._path, body={**options, "port": port}))

    def list(self) -> builtins.list[Preview]:
        """Lists the links that still work, without their tokens."""
        return self._transport.json(list[Preview], Call("GET", self._path))

    def revoke(self, link: str | int) -> None:
        """Takes back the link with an id or, given a port, every link to it."""
        self._transport.read(Call("DELETE", [*self._path, str(link)]))


class EgressRules:
    """What a sandbox may reach."""

    def __init__(self, transport: Transport, sandbox: str) -> None:
        self._transport, self._path = transport, ["sandboxes", sandbox, "egress"]

    def get(self) -> Egress:
        """Returns its rules, and what it has been kept from."""
        return self._transport.json(Egress, Call("GET", self._path))

    def log(self) -> EgressLog:
        """Returns the gate's decisions, oldest first."""
        return self._transport.json(EgressLog, Call("GET", [*self._path, "log"]))

    def allow(self, *rules: str) -> Egress:
        """Adds rules, such as "example.com" or "@pypi", which hold at once."""
        return self._transport.json(Egress, Call("POST", [*self._path, "allow"], body={"rules": rules}))

    def revoke(self, *rules: str) -> Egress:
        """Takes rules away, and ends the connections that no other allows."""
        return self._transport.json(Egress, Call("POST", [*self._path, "revoke"], body={"rules": rules}))
