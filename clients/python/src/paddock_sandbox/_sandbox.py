from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from ._errors import PaddockError
from ._files import Files
from ._network import EgressRules, Previews
from ._process import Process
from ._transport import Call, Transport
from .options import ExecOptions, ForkOptions, SnapshotOptions, SpawnOptions
from .types import Changes, ExecEvent, ExecResult, Forked, Metrics, ProcessInfo, Removal, SandboxInfo, Saved, Template

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Sandbox:
    """One isolated place to run commands. Leaving a with block removes it, which saves its work.

    A command is shell text, or a list of a program and its arguments, which no shell reads.
    """

    def __init__(self, transport: Transport, info: SandboxInfo) -> None:
        self._transport, self._path = transport, ["sandboxes", info.id]
        self.id = info.id
        self.name = info.name
        self.info = info
        """As of the last call that described it."""
        self.files = Files(transport, info.id)
        self.previews = Previews(transport, info.id)
        self.egress = EgressRules(transport, info.id)

    def __repr__(self) -> str:
        return f"<Sandbox {self.id} {self.name}>"

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self.remove()
        except PaddockError as error:
            if error.code != "not_found":
                raise

    def exec(self, command: str | Sequence[str], **options: Unpack[ExecOptions]) -> ExecResult:
        """Runs a command to its end. One that fails is not an error: see exit_code."""
        return self._transport.json(ExecResult, Call("POST", [*self._path, "exec"], body=_body_of(command, options)))

    def stream(self, command: str | Sequence[str], **options: Unpack[ExecOptions]) -> Generator[ExecEvent, None, None]:
        """Runs a command, and yields its process, all its output as that comes, and its exit. Closing it early kills the command."""
        call = Call("POST", [*self._path, "exec", "stream"], body=_body_of(command, options))
        with closing(self._transport.events(ExecEvent, call)) as events:
            for event in events:
                yield event
                if event.exit:
                    return

    def spawn(self, command: str | Sequence[str], **options: Unpack[SpawnOptions]) -> Process:
        """Starts a command in the background, where it outlives this program."""
        info = self._transport.json(ProcessInfo, Call("POST", [*self._path, "processes"], body=_body_of(command, options)))
        return Process(self._transport, self.id, info)

    def processes(self) -> list[Process]:
        """Lists its running commands and its latest finished ones."""
        found = self._transport.json(list[ProcessInfo], Call("GET", [*self._path, "processes"]))
        return [Process(self._transport, self.id, info) for info in found]

    def changes(self) -> Changes:
        """Lists the files that it has changed, committed or not."""
        return self._transport.json(Changes, Call("GET", [*self._path, "changes"]))

    def diff(self) -> str:
        """Returns those changes as text to read."""
        return self._transport.read(Call("GET", [*self._path, "diff"])).decode(errors="replace")

    def patch(self) -> bytes:
        """Returns those changes exactly, binary files included, for git apply."""
        return self._transport.read(Call("GET", [*self._path, "diff"], {"binary": True}))

    def save(self) -> Saved:
        """Saves its work to a branch, and leaves it as it is."""
        return self._transport.json(Saved, Call("POST", [*self._path, "save"]))

    def refresh(self) -> SandboxInfo:
        """Describes it anew."""
        return self._update(Call("GET", self._path))

    def metrics(self) -> Metrics:
        """Measures it from outside."""
        return self._transport.json(Metrics, Call("GET", [*self._path, "metrics"]))

    def pause(self) -> SandboxInfo:
        """Puts it on the disk until it is next used. kept says whether its processes will go on."""
        return self._update(Call("POST", [*self._path, "pause"]))

    def resume(self) -> SandboxInfo:
        """Wakes it from a pause, as any use does."""
        return self._update(Call("POST", [*self._path, "resume"]))

    def stop(self) -> SandboxInfo:
        """Ends its processes and keeps its workspace."""
        return self._update(Call("POST", [*self._path, "stop"]))

    def start(self, *, no_hooks: bool = False) -> SandboxInfo:
        """Brings it back from a stop. With no_hooks, nothing of its devcontainer runs."""
        return self._update(Call("POST", [*self._path, "start"], {"no_hooks": no_hooks}))

    def extend(self, seconds: float) -> SandboxInfo:
        """Moves the end of its lifetime later."""
        return self._update(Call("POST", [*self._path, "extend"], body={"seconds": seconds}))

    def fork(self, **options: Unpack[ForkOptions]) -> list[Sandbox]:
        """Makes copies of it: all of them, or none."""
        forked = self._transport.json(Forked, Call("POST", [*self._path, "fork"], body=options))
        return [Sandbox(self._transport, info) for info in forked.sandboxes]

    def snapshot(self, name: str, **options: Unpack[SnapshotOptions]) -> Template:
        """Makes a template of it, which a create can name."""
        return self._transport.json(Template, Call("POST", [*self._path, "snapshot"], body={**options, "name": name}))

    def remove(self, *, discard: bool = False) -> Removal:
        """Saves its work, unless that is discarded, and ends it. If the save fails it is stopped and kept, and the code is unsaved."""
        return self._transport.json(Removal, Call("DELETE", self._path, {"discard": discard}, headers={"Prefer": "return=representation"}))

    def _update(self, call: Call) -> SandboxInfo:
        self.info = self._transport.json(SandboxInfo, call)
        return self.info


def _body_of(command: str | Sequence[str], options: Mapping[str, object]) -> Mapping[str, object]:
    return {**options, "cmd": command} if isinstance(command, str) else {**options, "argv": list(command)}
