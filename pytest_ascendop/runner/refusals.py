"""Tells a kernel that refuses its arguments from one that is broken."""

from __future__ import annotations

import re

from ..functions.loading import without_traceback
from ..model import AscendError, Stage

KERNEL_STAGES = (Stage.KERNEL, Stage.OUTPUT, Stage.BUILD, Stage.CRASH, Stage.TIMEOUT)

_ACCIDENTS = (
    "AttributeError FileNotFoundError ImportError IndentationError IndexError KeyError MemoryError ModuleNotFoundError "
    "NameError OSError OutOfMemoryError PermissionError RecursionError Skipped SyntaxError UnboundLocalError "
    "ZeroDivisionError"
).split()
"""Nobody raises these to turn arguments down."""
_SIGNS_OF_BREAKAGE = (
    # Raised in this process, or printed by a Python script that a command runs.
    rf"(raised|\|) ({'|'.join(_ACCIDENTS)}):",
    r"(raised|\|) TypeError: .*(unexpected keyword|required keyword-only|positional argument|not callable)",
    r"was killed by",
    # What a shell or `timeout` reports: too slow, not runnable, not found, or killed by signal 1 to 31.
    r"exited with status (12[4-79]|1[345]\d)\b",
    r"can't open file|error while loading shared libraries",
)


def is_expected(error: AscendError, wanted: str) -> bool:
    """Whether the error has the `wanted` text. Empty text asks for a refusal, in any words."""
    words = without_traceback(str(error))
    if wanted:
        return error.stage in KERNEL_STAGES and wanted in words
    return error.stage == Stage.KERNEL and not any(re.search(sign, words) for sign in _SIGNS_OF_BREAKAGE)
