from __future__ import annotations

import json
from typing import Literal

# A class of error. Each implies a different action by the caller. A later daemon may send others.
ErrorCode = Literal[
    "invalid",
    "unauthenticated",
    "refused",
    "not_found",
    "unsupported",
    "conflict",
    "not_running",
    "exhausted",
    "unsaved",
    "command_not_found",
    "command_not_executable",
    "no_space",
    "quota_exceeded",
    "full",
    "unavailable",
    "internal",
    # These three are the client's own.
    "unreachable",
    "disconnected",
    "too_large",
]


class PaddockError(Exception):
    """Why a call failed. The message names the cause and the fix."""

    def __init__(
        self,
        code: ErrorCode,
        message: str,
        *,
        status: int | None = None,
        field: str | None = None,
        registry: str | None = None,
        retry_after_seconds: int | None = None,
    ) -> None:
        super().__init__(code, message)  # pickle calls the class with these
        self.code = code
        self.message = message
        self.status = status
        """The HTTP status, if there was an answer."""
        self.field = field
        """The field, parameter or header at fault, if one is."""
        self.registry = registry
        """A registry that wants a login."""
        self.retry_after_seconds = retry_after_seconds
        """Set if the same call may succeed later."""

    def __str__(self) -> str:
        return self.message


def error_of(data: bytes, status: int = 200, retry_after: int | None = None) -> PaddockError:
    """Reads a problem document. Anything else came from something in front of the daemon."""
    try:
        problem = json.loads(data)
        return PaddockError(
            problem["code"],
            str(problem["detail"]),
            status=problem.get("status", status),
            field=problem.get("field"),
            registry=problem.get("registry"),
            retry_after_seconds=problem.get("retry_after_seconds", retry_after),
        )
    except (ValueError, KeyError, TypeError):
        what = f"the answer is not Paddock's (status {status}, {data[:200]!r})"
        fix = "check the daemon's URL, since no redirect is followed"
        return PaddockError("internal", f"{what}; {fix}", status=status, retry_after_seconds=retry_after)
