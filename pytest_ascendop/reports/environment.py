"""What a run's results may depend on. It leaves out host names, paths and environment variables."""

from __future__ import annotations

import contextlib
import os
import platform
import re
import subprocess
import uuid
from datetime import datetime
from importlib import metadata
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

from ..model import Json
from ..text.wording import counted
from ..version import __version__

_CANN_HOMES = ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME")
_CANN_VERSION_FILES = ("version.cfg", "version.info", "compiler/version.info", "toolkit/version.info")

ENVIRONMENT_KEYS = ("python", "numpy", "blas", "plugin", "platform", "git_commit", "cann", "torch_npu")


def _installed(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _git_commit(root: Path) -> str | None:
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=10, check=True).stdout.strip()
    return None


def _cann() -> str | None:
    for home in filter(None, map(os.environ.get, _CANN_HOMES)):
        for name in _CANN_VERSION_FILES:
            with contextlib.suppress(OSError):
                if found := re.search(r"(?im)version=\[?([^\]\s]+)", (Path(home) / name).read_text(errors="replace")):
                    return found[1]
    return None


def _machine() -> str:
    """The processor and its cores, which describe a machine without naming it."""
    model = platform.machine()
    with contextlib.suppress(OSError):
        if found := re.search(r"(?m)^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(errors="replace")):
            model = found[1]
    return f"{model}, {counted(os.cpu_count() or 1, 'core')}"


def environment(root: Path) -> Json:
    pools = (pool for pool in threadpool_info() if pool["user_api"] == "blas")
    blas = next(
        (" ".join(str(pool.get(key)) for key in ("internal_api", "version", "architecture")) for pool in pools), None
    )
    values = (
        *(platform.python_version(), np.__version__, blas, __version__, f"{platform.system()}-{platform.machine()}"),
        *(_git_commit(root), _cann(), _installed("torch_npu")),
    )
    return dict(zip(ENVIRONMENT_KEYS, values, strict=True))


def new_run(root: Path) -> Json:
    started = datetime.now().astimezone().isoformat(timespec="microseconds")
    return {
        "id": uuid.uuid4().hex[:12],
        "started": started,
        "complete": False,
        "machine": _machine(),
        **environment(root),
    }
