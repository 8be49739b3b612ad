from __future__ import annotations

from collections.abc import Generator, Iterator

from ._errors import PaddockError
from ._transport import Call, Transport
from .types import FileInfo, FilePage


class Files:
    """A sandbox's files, with the rights of its user. A path is absolute, or starts where commands do."""

    def __init__(self, transport: Transport, sandbox: str) -> None:
        self._transport, self._path = transport, ["sandboxes", sandbox, "files"]

    def read(self, path: str) -> bytes:
        return self._transport.read(Call("GET", self._path, {"path": path}))

    def read_text(self, path: str) -> str:
        """Reads a file as UTF-8, and replaces the bytes that are not."""
        return self.read(path).decode(errors="replace")

    def stream(self, path: str) -> Generator[bytes, None, None]:
        """Yields a file of any size in pieces."""
        return self._transport.chunks(Call("GET", self._path, {"path": path}))

    def write(self, path: str, content: str | bytes, *, mode: int | None = None) -> FileInfo:
        """Writes a file whole or not at all, and creates the directories above it. A mode is such as 0o755."""
        if not isinstance(content, (str, bytes, bytearray, memoryview)):
            raise PaddockError("invalid", "content is neither text nor bytes; give a str or bytes", field="content")
        body = content.encode() if isinstance(content, str) else bytes(content)
        return self._transport.json(FileInfo, Call("PUT", self._path, {"path": path, "mode": None if mode is None else f"{mode:03o}"}, body))

    def stat(self, path: str) -> FileInfo:
        """Describes a file, following links."""
        return self._transport.json(FileInfo, Call("GET", [*self._path, "stat"], {"path": path}))

    def list(self, path: str = ".", *, page_size: int | None = None) -> Iterator[FileInfo]:
        """Yields what a directory holds, in the order of the names."""
        for page in self._transport.pages(FilePage, Call("GET", [*self._path, "list"], {"path": path, "limit": page_size})):
            yield from page.files

    def mkdir(self, path: str) -> None:
        """Creates a directory and those above it, unless it is there."""
        self._transport.read(Call("POST", [*self._path, "mkdir"], body={"path": path}))

    def move(self, source: str, target: str, *, overwrite: bool = False) -> None:
        """Renames a file or directory. Replacing something needs overwrite."""
        self._transport.read(Call("POST", [*self._path, "move"], body={"from": source, "to": target, "overwrite": overwrite}))

    def remove(self, path: str, *, recursive: bool = False) -> None:
        """Deletes a file, a link or a directory. One that is not empty needs recursive."""
        self._transport.read(Call("DELETE", self._path, {"path": path, "recursive": recursive}))
