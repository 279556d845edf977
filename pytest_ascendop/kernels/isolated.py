"""Runs Python kernels in a helper process, so that a segfault, an exit or a hang costs one case.

The helper is started afresh and not forked, since a device runtime does not survive a fork. It serves case
after case until one kills it.
"""

from __future__ import annotations

import atexit
import faulthandler
import socket
import sys
import tempfile
import time
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

from threadpoolctl import threadpool_info, threadpool_limits

from ..model import AscendError, KernelKind, Stage
from .in_process import prepare
from .processes import Child, ProcessError, how_it_ended, take_log
from .spec import KernelRun, Request

_POLL_SECONDS = 0.1
_BOOTSTRAP = f"import sys; sys.path[:] = sys.argv[3:]; from {__name__} import serve; serve(*map(int, sys.argv[1:3]))"


def serve(descriptor: int, threads: int) -> None:
    """The helper's main loop. It answers each request twice: when it is ready to run, and with the outcome."""
    faulthandler.enable(all_threads=False)
    threadpool_limits(threads or None, "blas")
    channel: Connection[Any, Any] = Connection(descriptor)
    while True:
        try:
            request = channel.recv()
        except EOFError:
            return
        try:
            run = prepare(request)
            channel.send(None)
            channel.send(run())
        except AscendError as error:
            channel.send(error)


class _Helper:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        threads = next((pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"), 0)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the helper)
        with theirs:
            words = [sys.executable, "-u", "-c", _BOOTSTRAP, str(theirs.fileno()), str(threads), *sys.path]
            self._child = Child(words, self._log, pass_fds=[theirs.fileno()])
        self._channel: Connection[Any, Any] = Connection(ours.detach())

    def close(self) -> None:
        self._child.end()
        self._channel.close()
        self._log.close()

    def _crash(self) -> ProcessError:
        self._child.end()
        return ProcessError(
            f"the kernel's process {how_it_ended(self._child.process.returncode)}", Stage.CRASH, take_log(self._log)
        )

    def _answer(self, timeout: float) -> Any:
        deadline = time.monotonic() + timeout
        while not self._channel.poll(_POLL_SECONDS):
            if self._child.process.poll() is not None:
                raise self._crash()
            if time.monotonic() > deadline:
                raise ProcessError(f"the kernel timed out after {timeout:g} s", Stage.TIMEOUT, take_log(self._log))
        return self._channel.recv()

    def run(self, request: Request) -> KernelRun | AscendError:
        try:
            self._channel.send(request)
            answer = self._answer(max(request.timeout, request.settings.timeout)) or self._answer(request.timeout)
        except (EOFError, OSError):
            # The socket closes a moment before the exit status can be read.
            time.sleep(_POLL_SECONDS)
            raise self._crash() from None
        log = take_log(self._log)
        if isinstance(answer, KernelRun):
            return replace(answer, log=log)
        return ProcessError(str(answer), answer.stage, log) if log and type(answer) is AscendError else answer


_helpers: list[_Helper] = []


@atexit.register
def close_helper() -> None:
    while _helpers:
        _helpers.pop().close()


def run_isolated(request: Request) -> KernelRun:
    if not _helpers:
        _helpers.append(_Helper())
    try:
        answer = _helpers[0].run(request)
    except BaseException:
        close_helper()
        raise
    if isinstance(answer, AscendError):
        # An error on a device can poison its context for every later launch.
        if request.kernel.kind is KernelKind.TORCH and answer.stage == Stage.KERNEL:
            close_helper()
        raise answer
    return answer
