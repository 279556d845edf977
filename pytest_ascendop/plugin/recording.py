"""The one process that writes the report: a serial run, or xdist's controller."""

from __future__ import annotations

import json
import shutil
import signal
import tempfile
import threading
from pathlib import Path
from typing import Any, NoReturn

import pytest

from ..model import AscendError, Json
from ..reports.archive import archive_run
from ..reports.diff import diff_reports, has_regression
from ..reports.diff_views import diff_text
from ..reports.environment import new_run
from ..reports.read import read_report
from ..reports.write import Recorder, write_report
from ..text.strict_json import one_line
from ..text.wording import relative, slug, suggestion
from .collection import Collection
from .options import Options
from .running import FAILURES
from .summary import summary_lines


def _interrupt(number: int, frame: object) -> NoReturn:
    raise KeyboardInterrupt("terminated by SIGTERM")


def _restore_sigterm() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


class Recording:
    def __init__(self, config: pytest.Config, options: Options, collection: Collection) -> None:
        self._config, self._options, self._collection = config, options, collection
        self._recorder: Recorder | None = None
        self._plan: Json = {}
        self._planned: dict[str, Json] = {}
        self._problems: list[str] = []
        self._lines: list[tuple[str, bool]] = []
        self._was_interrupted = False
        try:
            # Read first, since the baseline may be the very report that this run replaces.
            self._baseline = read_report(options.baseline) if options.baseline else None
        except AscendError as error:
            raise pytest.UsageError(f"--ascend-baseline: {error}") from None

    def _shown(self, path: Path) -> str:
        here = self._config.invocation_params.dir
        return relative(path, here) if path.is_relative_to(here) else str(path)

    def pytest_sessionstart(self) -> None:
        run, shard = new_run(self._config.rootpath), self._options.shard
        if shard:
            run["shard"] = {"index": shard[0], "count": shard[1], "suite": None}
        try:
            self._recorder = Recorder(self._options.report, run)
        except OSError as error:
            raise pytest.UsageError(
                f"--ascend-report: cannot write to {self._shown(self._options.report)}: {error.strerror}. "
                "No case ran; any report there is an older one"
            ) from None
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, _interrupt)
            self._config.add_cleanup(_restore_sigterm)

    def _adopt(self, plan: Json) -> None:
        assert self._recorder is not None
        run = self._recorder.run
        if plan["environment"] and not plan["environment"].items() <= run.items():
            run["workers"] = [*(x for x in run.get("workers", ()) if x != plan["environment"]), plan["environment"]]
        if self._plan:
            differing = [name for name, digest in plan["digests"].items() if self._plan["digests"].get(name) != digest]
            self._problems += [f"the workers have different copies of {name}" for name in differing]
            return
        self._plan, self._planned = plan, dict(plan["rows"])
        if "shard" in run:
            run["shard"]["suite"] = plan["suite"]
            run["shard"]["others"] = sorted(plan["other_shards"])
        self._recorder.plan(row for _, row in plan.pop("rows"))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self) -> None:
        self._adopt(self._collection.plan())

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        assert self._recorder is not None
        # Taken off the report, which pytest keeps until the end.
        if plan := vars(report).pop("ascend_plan", None):
            self._adopt(json.loads(plan))
        if result := vars(report).pop("ascend_result", None):
            case_id, status, line = result
            self._recorder.record(case_id.encode().decode("unicode_escape"), status, line)
        elif str(report.when) == "???" and report.nodeid in self._planned:
            message = "the xdist worker died while it ran this case; --ascend-isolate keeps what the kernel printed"
            row = {**self._planned[report.nodeid], "status": "error", "stage": "crash", "message": message}
            self._recorder.record(row["id"], "error", one_line(row))

    def pytest_keyboard_interrupt(self) -> None:
        self._was_interrupted = True

    def _check_kernels(self, results: list[Json]) -> None:
        """A run must not look green where the kernel that was asked for never ran, or was not the same."""
        if self._plan:
            for op in self._options.kernels.keys() - set(self._plan["ops"]):
                self._problems.append(f"--ascend-kernel: no case is for {op!r}; {suggestion(op, self._plan['ops'])}")
        digests: dict[str, Any] = {}
        for kernel in (x["kernel"] for x in results if x["kernel"] and x["kernel"]["kind"] not in ("command", "files")):
            if digests.setdefault(kernel["identity"], kernel["digest"]) != kernel["digest"]:
                self._problems.append(
                    f"the kernel {kernel['identity']} differed between workers, or changed during the run"
                )

    def _prune_failures(self, results: list[Json]) -> None:
        """A failure's folder may be its only evidence, so it goes only once the case itself has passed."""
        folder = self._options.report / FAILURES
        if folder.is_dir() and not any(path.is_relative_to(self._options.report) for path in self._collection.named):
            for name in {path.name for path in folder.iterdir()} & {
                slug(x["id"]) for x in results if x["status"] == "passed"
            }:
                shutil.rmtree(folder / name, ignore_errors=True)

    def _save(self, recorder: Recorder, report: Json) -> None:
        try:
            recorder.finish(report)
            self._lines.append((f"report: {self._shown(recorder.folder)}/report.json, .csv and .html", False))
            if self._options.archive and archive_run(self._options.archive, report):
                self._lines.append((f"archived under {self._shown(self._options.archive)}", False))
        except OSError as error:
            place = self._shown(Path(error.filename or recorder.folder))
            problem = f"the report could not be written to {place}: {error.strerror}"
            try:
                write_report(rescue := Path(tempfile.mkdtemp(prefix="ascendop-report-")), report)
                problem += f"; it is in {rescue}"
            except OSError:
                pass
            self._problems.append(problem)

    def _regressed(self, report: Json) -> bool:
        if self._baseline is None:
            return False
        changes = diff_reports(self._baseline, report, self._options.rmse_factor)
        self._lines.append((f"against the baseline:\n{diff_text(changes)}", has_regression(changes)))
        return has_regression(changes)

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if self._recorder is None:
            return
        report = self._recorder.report()
        summary, results = report["summary"], report["results"]
        ended_well = exitstatus in (
            pytest.ExitCode.OK,
            pytest.ExitCode.TESTS_FAILED,
            pytest.ExitCode.NO_TESTS_COLLECTED,
        )
        lost_plan = not self._plan and exitstatus != pytest.ExitCode.NO_TESTS_COLLECTED
        report["run"]["complete"] = ended_well and not (summary["not_run"] or self._was_interrupted or lost_plan)
        self._check_kernels(results)
        if self._problems:
            report["run"]["problems"] = list(dict.fromkeys(self._problems))
        self._lines += summary_lines(report)
        self._prune_failures(results)
        self._save(self._recorder, report)
        has_failed = self._regressed(report) or bool(self._problems)
        self._lines += [(problem, True) for problem in dict.fromkeys(self._problems)]
        if session.exitstatus == pytest.ExitCode.OK and has_failed:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        elif session.exitstatus == pytest.ExitCode.OK and summary["total"] == summary["skipped"] + summary["not_run"]:
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("ascend")
        for line, is_bad in self._lines:
            terminalreporter.line(line, red=is_bad)
