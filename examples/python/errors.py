"""Tells one class of error from the others."""

from paddock_sandbox import Paddock, PaddockError

try:
    Paddock().create(boundary="host")
except PaddockError as error:
    if error.code != "refused":
        raise
    print("refused:", error)  # untrusted code needs a kernel of its own
