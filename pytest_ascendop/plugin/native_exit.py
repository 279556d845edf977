"""Keeps a kernel that calls C's `exit` from choosing pytest's exit status."""

from __future__ import annotations

import atexit
import ctypes
import os
from collections.abc import Callable

import pytest

_HANDLER = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def guard_exit(last_words: Callable[[], None]) -> Callable[[], None]:
    """Until the function returned is called, `exit` runs `last_words` and the process fails."""
    libc = ctypes.CDLL(None)
    # Another C library may be unable to drop the handler, and would call it after Python has gone.
    if not hasattr(libc, "gnu_get_libc_version"):
        return lambda: None
    guarded = {os.getpid()}

    def on_exit(_: object) -> None:
        # A process that the kernel forked may exit as it likes.
        if os.getpid() in guarded:
            try:
                libc.fflush(None)
                last_words()
            finally:
                os._exit(pytest.ExitCode.TESTS_FAILED)

    handler = _HANDLER(on_exit)

    def release() -> None:
        guarded.clear()
        libc["__cxa_finalize"](handler)
        atexit.unregister(release)

    # The last argument is any address that names the handler's owner.
    libc["__cxa_atexit"](handler, None, handler)
    atexit.register(release)
    return release
