import json
import os
import resource
import shutil
import signal
import subprocess
import sys

import pytest
from support import PYTEST, is_alive, wait_until

KERNELS = """
import os, signal, time
def good(x): return 2 * x
def dies(x): os.kill(os.getpid(), signal.SIGKILL)
def waits(x):
    open("waiting", "w").write(str(os.getpid()))
    time.sleep(120)
"""


def five(project, third):
    project.write("k.py", KERNELS)
    project.doubling(*({"name": f"c{n}", "kernel": f"k.py:{third if n == 3 else 'good'}"} for n in range(1, 6)))


def read(folder):
    report = json.loads((folder / "report.json").read_bytes())
    return report["run"]["complete"], [result["status"] for result in report["results"]]


@pytest.mark.parametrize(
    ("number", "arguments"),
    [
        (signal.SIGINT, []),
        (signal.SIGTERM, ["--ascend-isolate"]),
        (signal.SIGKILL, ["--ascend-isolate"]),
        (signal.SIGINT, ["-n", "1"]),
        (signal.SIGTERM, ["-n", "1"]),
    ],
    ids=str,
)
def test_an_interrupted_run_keeps_what_finished_and_says_that_it_is_incomplete(project, number, arguments):
    five(project, "waits")
    for name in ("report.json", "report.csv", "report.html"):
        project.write(f"reports/latest/{name}", "an older run")
    folder = project.root / "reports/latest"
    marker = project.root / "waiting"
    with subprocess.Popen(
        [*PYTEST, "--ascend-cases", *arguments],
        env=project.env,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until(lambda: marker.exists() and marker.read_text() and read(folder)[1][:2] == ["passed"] * 2)
        os.killpg(process.pid, number)
    assert process.returncode != 0
    assert read(folder) == (False, ["passed", "passed", "not_run", "not_run", "not_run"])
    assert not any(b"an older run" in path.read_bytes() for path in folder.glob("report.*"))
    wait_until(lambda: not is_alive(marker.read_text()), 10)


def test_the_journal_has_what_a_killed_run_had_not_yet_written(project):
    project.write("k.py", KERNELS)
    project.doubling(
        {"name": "a", "kernel": "k.py:good", "dims": {"N": list(range(1, 601))}}, {"name": "z", "kernel": "k.py:dies"}
    )
    assert project.pytest(fresh=True).code == -signal.SIGKILL
    with open("reports/latest/report.journal", "a") as journal:
        journal.write('{"id": "double/z", "sta')
    assert project.ascendop("merge", "reports/latest", "-o", "recovered").code == 1
    assert read(project.root / "recovered") == (False, ["passed"] * 600 + ["not_run"])


def test_a_dead_worker_costs_one_case_and_its_card_is_reused(project):
    five(project, "dies")
    run = project.pytest("-n", "2", "--ascend-devices=0,1")
    assert run.code == 1
    assert run.results["c3"]["stage"] == "crash"
    assert read(run.folder) == (True, ["passed", "passed", "error", "passed", "passed"])
    stopped = project.pytest("-n", "1", "--max-worker-restart=0")
    assert read(stopped.folder) == (False, ["passed", "passed", "error", "not_run", "not_run"])


def test_an_unwritable_folder_is_refused_before_any_case_runs(project):
    five(project, "dies")
    project.write("file", "")
    run = project.pytest(report="file/reports")
    assert run.code == 4
    assert "cannot write to file/reports" in run.text


def test_a_full_disk_fails_the_run_and_leaves_no_half_file(project):
    five(project, "good")
    run = project.pytest(
        "-p", "no:cacheprovider", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
    )
    assert run.code == 1, run.text
    assert "the report could not be written" in run.text, run.text
    assert "5 passed" in run.text, run.text
    assert read(run.folder)[0] is False
    assert sorted(path.name for path in run.folder.iterdir()) == ["report.journal", "report.json"]


def test_a_report_whose_folder_is_lost_is_saved_elsewhere(project):
    project.write(
        "k.py", "import shutil\ndef f(x):\n    shutil.rmtree('out')\n    open('out', 'w').close()\n    return 2 * x\n"
    )
    project.doubling({"name": "c", "kernel": "k.py:f"})
    run = project.pytest(report="out", env={**project.env, "TMPDIR": str(project.root)})
    (rescued,) = project.root.glob("ascendop-report-*")
    assert run.code == 1
    assert read(rescued) == (True, ["passed"])
    assert rescued.name in run.text


SERVER = """
import execnet, execnet.script.socketserver as server
server.execmodel = execnet.gateway_base.get_execmodel("main_thread_only")
listening = server.bind_and_listen(("127.0.0.1", 0), server.execmodel)
open("port", "w").write(str(listening.getsockname()[1]))
server.startserver(listening, loop=False)
"""


def test_remote_workers_in_a_second_checkout_on_loopback(project, tmp_path):
    five(project, "good")
    remote = shutil.copytree(project.root, tmp_path / "remote")
    local = project.pytest(report="local").report
    with subprocess.Popen(
        [sys.executable, "-c", SERVER], cwd=remote, env=project.env, stdout=subprocess.DEVNULL
    ) as server:
        try:
            wait_until(lambda: (remote / "port").exists() and (remote / "port").read_text())
            port = (remote / "port").read_text()
            run = project.pytest("-d", "--tx", f"socket=127.0.0.1:{port}//chdir={remote}", "--tx", "popen")
        finally:
            server.kill()
    assert run.code == 0, run.text
    assert ([x["outputs"] for x in run.report["results"]]) == [x["outputs"] for x in local["results"]], run.text

    (remote / "k.py").write_text(KERNELS + "# edited\n")
    differing = project.pytest("-d", "--tx", f"popen//chdir={remote}", "--tx", "popen")
    assert differing.code == 1, differing.text
    assert "differed between workers" in differing.text, differing.text
