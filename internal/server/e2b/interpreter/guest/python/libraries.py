"""Has libraries show things as results. Each is changed when a cell imports it, and never imported for that."""

from __future__ import annotations

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Callable

from .results import display

# The variable MPLBACKEND would reach subprocesses, which cannot import this backend.
HOOKS: dict[str, Callable[[ModuleType], object]] = {
    "matplotlib": lambda module: module.rcParams.update(backend=f"module://{__package__}.figures"),
    "PIL.Image": lambda module: setattr(module.Image, "show", lambda image, *_, **__: display(image)),
    "IPython.display": lambda module: setattr(module, "display", display),
}


class Watcher:
    def __init__(self) -> None:
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in HOOKS or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding.discard(name)
        if spec and spec.loader and spec.origin:
            execute = spec.loader.exec_module

            def execute_and_hook(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:  # an archive has one loader for all its modules
                    HOOKS[name](module)

            setattr(spec.loader, "exec_module", execute_and_hook)
        return spec


def install_hooks() -> None:
    sys.meta_path.insert(0, Watcher())


def show_figures() -> None:
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot and pyplot.get_fignums():
        from . import figures

        figures.show()
