"""What a command exits with."""

from __future__ import annotations

from enum import IntEnum


class ExitStatus(IntEnum):
    OK = 0
    FAILED = 1
    """A mismatch, a violation or a regression."""
    BAD_INPUT = 2
    # As a shell reports a death by SIGINT or SIGPIPE: 128 and the signal's number.
    INTERRUPTED = 130
    BROKEN_PIPE = 141

    @classmethod
    def of(cls, *, passed: bool) -> ExitStatus:
        return cls.OK if passed else cls.FAILED
