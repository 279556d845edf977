"""Runs Python programs in forks of a server that has already done their slow imports.

Each run is a process of its own, with its own folder and environment. It differs from a fresh interpreter in what is
already imported, in what Python and those modules read from the environment as they started, in sharing the server's
hash seed, and in not freeing its modules at the end. This file is also the server's script.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
import uuid
from pathlib import Path
from types import ModuleType

TIMEOUT_SECONDS = 240
"""Chosen: far longer than any run takes, so that only a hang reaches it."""


class Launcher:
    """The tests' end. Its server starts with the first run, and ends when the tests do."""

    def __init__(self, modules, env):
        self._modules = modules
        self._env = env
        self._server = None

    def _start(self):
        words = [sys.executable, __file__, *self._modules]
        self._server = subprocess.Popen(words, env=self._env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        atexit.register(self._server.communicate)

    def run(self, arguments, cwd, env):
        """The exit status and the output of `python *arguments`, which start with -m, -c or a script."""
        if self._server is None:
            self._start()
        with tempfile.NamedTemporaryFile() as log:
            request = {"arguments": list(map(str, arguments)), "cwd": str(cwd), "env": env, "log": log.name}
            print(json.dumps(request), file=self._server.stdin, flush=True)
            answer = self._server.stdout.readline()
            text = Path(log.name).read_text(encoding="utf-8", errors="replace")
        assert answer, "the launcher's server has died"
        code = int(answer)
        assert code != -signal.SIGALRM, f"timed out\n{text}"
        return code, text


def _preload(modules):
    for name in modules:
        importlib.import_module(name)
    # Without this mark pytest warns of a plugin that was imported too early for it to rewrite the assertions.
    sys.modules["pytest_ascendop"].__doc__ += "PYTEST_DONT_REWRITE"
    # A fork's garbage collector would otherwise visit, and so copy, every object of the server.
    gc.freeze()


def _serve():
    """Answers each request with the exit status of a fork. Only the forks return, each with its request."""
    for line in sys.stdin:
        child = os.fork()
        if child == 0:
            return json.loads(line)
        _, status = os.waitpid(child, 0)
        print(os.waitstatus_to_exitcode(status), flush=True)
    sys.exit()


def _redirect(log):
    with open(os.devnull) as nothing, open(log, "a") as output:
        os.dup2(nothing.fileno(), sys.stdin.fileno())
        os.dup2(output.fileno(), sys.stdout.fileno())
        os.dup2(output.fileno(), sys.stderr.fileno())


def _reseed():
    """Two runs must not agree merely because they inherited the same global generators, or share their builds."""
    sys.modules["pytest_ascendop.kernels.building"]._THIS_PROCESS = uuid.uuid4().hex
    sys.modules["numpy.random"].seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


def _run_as_python(arguments):
    match arguments:
        case ["-m", module, *rest]:
            sys.path[0] = os.getcwd()
            sys.argv = [module, *rest]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case ["-c", source, *rest]:
            sys.path[0] = ""
            sys.argv = ["-c", *rest]
            sys.modules["__main__"] = ModuleType("__main__")
            exec(source, vars(sys.modules["__main__"]))
        case [script, *_]:
            sys.path[0] = os.path.dirname(script)
            sys.argv = arguments
            runpy.run_path(script, run_name="__main__")


def _leave(code):
    """As Python does, but without freeing every module, which takes as long as a short run."""
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


def _main():
    _preload(sys.argv[1:])
    request = _serve()
    signal.alarm(TIMEOUT_SECONDS)
    _redirect(request["log"])
    _reseed()
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    try:
        _run_as_python(request["arguments"])
    except SystemExit as stop:
        if not isinstance(stop.code, int):
            raise
        _leave(stop.code)
    _leave(0)


if __name__ == "__main__":
    _main()
