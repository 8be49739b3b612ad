from __future__ import annotations

import builtins
import re
import uuid
from collections.abc import Generator, Iterator, Mapping
from typing import TYPE_CHECKING, Literal

from ._endpoint import find_endpoint
from ._errors import PaddockError
from ._sandbox import Sandbox
from ._transport import Call, Transport
from .options import CreateOptions
from .types import Remains, SandboxInfo, SandboxPage, Template, TemplateList

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Paddock:
    """A client of one daemon. Threads may share it. It does not connect until the first call, and needs no closing."""

    def __init__(
        self,
        *,
        url: str | None = None,
        key: str | None = None,
        ca_file: str | None = None,
        home: str | None = None,
        retries: int = 3,
        max_bytes: int = 256 << 20,
    ) -> None:
        """By default it reaches PADDOCK_URL if that is set, and otherwise the user's own daemon.

        url: that of a daemon's TCP listener, such as https://paddock.example.com:7420.
        key: a machine key. With a URL, the default is PADDOCK_KEY.
        ca_file: holds, as PEM, the only certificates to trust. The default is PADDOCK_CA_FILE, or else the system's.
        home: the directory of a daemon on this machine. The default is PADDOCK_HOME, or else paddock under the XDG state directory.
        retries: how often to repeat a call that the daemon had no room for.
        max_bytes: the largest answer to hold in memory.
        """
        self._transport = Transport(*find_endpoint(url, key, ca_file, home), retries, max_bytes)
        self.templates = Templates(self._transport)
        self.remains = RemainsStore(self._transport)

    def create(self, *, idempotency_key: str | None = None, **options: Unpack[CreateOptions]) -> Sandbox:
        """Returns a sandbox that can run a command at once. On a busy host it waits its turn.

        While a sandbox made with the same idempotency_key exists, the same request returns that one.
        """
        key = idempotency_key or str(uuid.uuid4())  # with one, a retry cannot make a second sandbox
        if re.search("[^ -~]", key):
            raise PaddockError("invalid", "idempotency_key is not valid; use printable ASCII", field="idempotency_key")
        call = Call("POST", ["sandboxes"], body=options, headers={"Idempotency-Key": key})
        return Sandbox(self._transport, self._transport.json(SandboxInfo, call))

    def get(self, id: str) -> Sandbox:
        """Finds a sandbox by its id, a unique prefix of that, or its name."""
        return Sandbox(self._transport, self._transport.json(SandboxInfo, Call("GET", ["sandboxes", id])))

    def list(
        self,
        *,
        metadata: Mapping[str, str] | None = None,
        state: Literal["creating", "running", "paused", "stopped"] | None = None,
        project: str | None = None,
        page_size: int | None = None,
    ) -> Iterator[Sandbox]:
        """Yields the sandboxes that have all that is given, oldest first. Only the host's user sees more than one project."""
        pairs = [f"{key}={value}" for key, value in (metadata or {}).items()]
        call = Call("GET", ["sandboxes"], {"metadata": pairs, "state": state, "project": project, "limit": page_size})
        for page in self._transport.pages(SandboxPage, call):
            for info in page.sandboxes:
                yield Sandbox(self._transport, info)


class Templates:
    """What the project's sandboxes can start from."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def list(self) -> builtins.list[Template]:
        return self._transport.json(TemplateList, Call("GET", ["templates"])).templates

    def remove(self, name: str) -> None:
        """Deletes one. The sandboxes that came from it are not affected."""
        self._transport.read(Call("DELETE", ["templates", name]))


class RemainsStore:
    """What ended sandboxes left with the daemon, by the sandbox's id or name."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def list(self) -> builtins.list[Remains]:
        return self._transport.json(list[Remains], Call("GET", ["remains"]))

    def bundle(self, id: str) -> Generator[bytes, None, None]:
        """Yields the work that had no repository on the daemon's host to go to, as a git bundle."""
        return self._transport.chunks(Call("GET", ["remains", id, "bundle"]))

    def archive(self, id: str) -> Generator[bytes, None, None]:
        """Yields the files that git does not cover, as a tar archive."""
        return self._transport.chunks(Call("GET", ["remains", id, "archive"]))

    def remove(self, id: str) -> None:
        """Deletes them now."""
        self._transport.read(Call("DELETE", ["remains", id]))
