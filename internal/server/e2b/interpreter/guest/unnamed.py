"""A file with no name, for a script that a shell must read."""

import os
import tempfile


def unnamed_file() -> int:
    if hasattr(os, "memfd_create"):  # a Python built for old C libraries, as conda's is, lacks it
        return os.memfd_create("cell")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
