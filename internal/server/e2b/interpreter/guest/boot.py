"""Imports the program from memory. Older Pythons can run this file too, to say that they are too old."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Dict

PACKAGE = "_paddock"


class Importer:
    def __init__(self, sources: Dict[str, str]) -> None:
        self.sources = sources

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        top, *rest = name.split(".")
        for file, is_package in ("/".join(rest + ["__init__.py"]), True), ("/".join(rest) + ".py", False):
            if top == PACKAGE and file in self.sources:
                return ModuleSpec(name, self, origin=file, is_package=is_package)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        file = str(module.__spec__ and module.__spec__.origin)
        exec(compile(self.sources[file], "<paddock/" + file + ">", "exec"), vars(module))


def boot(sources: Dict[str, str], entry: str) -> None:
    if sys.hexversion < 0x03080000:
        sys.exit("this is Python " + sys.version.split()[0] + "; use a template with a later one")
    sys.meta_path.insert(0, Importer(sources))
    import_module(PACKAGE + "." + entry).main(sources)
