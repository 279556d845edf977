"""Makes SIGTERM end a run, even one that is stuck in native code.

Python runs a signal's handler only between bytecodes, and a kernel that holds the GIL stops every other thread too.
But the signal's number is written to the wakeup descriptor at once, so a second process listens there. This file is
also that process's script, and it imports the package only when it has to act.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NoReturn

_GRACE_SECONDS = 3
_PROBLEM = f"the run was killed, since it had not stopped {_GRACE_SECONDS} s after SIGTERM"


def _interrupt(number: int, frame: object) -> NoReturn:
    raise KeyboardInterrupt("terminated by SIGTERM")


class Watchdog:
    def __init__(self, folder: Path) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._is_handling = (
            threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        )
        if not self._is_handling:
            return
        signal.signal(signal.SIGTERM, _interrupt)
        words = [sys.executable, "-I", __file__, str(os.getpid()), str(folder), *sys.path]
        self._process = subprocess.Popen(words, stdin=subprocess.PIPE, start_new_session=True)
        assert self._process.stdin is not None
        os.set_blocking(self._process.stdin.fileno(), False)
        self._earlier = signal.set_wakeup_fd(self._process.stdin.fileno(), warn_on_full_buffer=False)
        os.register_at_fork(after_in_child=self._leave)

    def _leave(self) -> None:
        """A pool ends its forked workers with SIGTERM, which is not meant for the run."""
        if self._process is not None:
            signal.set_wakeup_fd(-1)
            self._process = None
        self.close()

    def stand_down(self) -> None:
        """The run is ending by itself, and may take its time over the report."""
        if self._process is not None:
            signal.set_wakeup_fd(self._earlier)
            self._process.kill()
            self._process.communicate()
            self._process = None

    def close(self) -> None:
        self.stand_down()
        if self._is_handling:
            self._is_handling = False
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _write_report(folder: Path) -> None:
    from pytest_ascendop.reports.read import read_report
    from pytest_ascendop.reports.write import write_report

    report = read_report(folder)
    report["run"]["problems"] = [_PROBLEM]
    write_report(folder, report)
    print(f"\nascend: {_PROBLEM}. Its report is in {folder}", file=sys.stderr, flush=True)


def _watch(run: int, folder: Path) -> None:
    while signal.SIGTERM not in (numbers := os.read(sys.stdin.fileno(), 1)):
        if not numbers:
            return
    time.sleep(_GRACE_SECONDS)
    if os.getppid() != run:
        return
    # The report comes first, since whoever waits for the run reads it as soon as the run ends.
    try:
        _write_report(folder)
    finally:
        if os.getppid() == run:
            os.kill(run, signal.SIGKILL)


if __name__ == "__main__":
    sys.path[:] = sys.argv[3:]
    _watch(int(sys.argv[1]), Path(sys.argv[2]))
