"""A client of Paddock, which runs unread code in sandboxes and hands the work back as git commits."""

from . import options, types
from ._client import Paddock
from ._errors import ErrorCode, PaddockError
from ._process import Process
from ._sandbox import Sandbox

__all__ = ["ErrorCode", "Paddock", "PaddockError", "Process", "Sandbox", "options", "types"]
