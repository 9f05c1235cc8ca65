"""An interrupted `faqserve run command` leaves nothing running that could go on spending."""

import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from tests.servers import environment, has_ended, wait_until

# Says its pid when it is ready, and takes a while to save its work after Ctrl-C.
SCORER = """
import os, pathlib, signal, sys, time
if "deaf" in sys.argv:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
try:
    pathlib.Path("scorer.pid").write_text(str(os.getpid()))
    time.sleep(600)
except KeyboardInterrupt:
    time.sleep(1)
    pathlib.Path("saved").touch()
"""
# With a command after the scorer, the shell cannot hand its own process over to it.
IN_FRONT = '"$0" scorer.py; true'
BEHIND = '"$0" scorer.py & wait'
LEFT_BEHIND = '"$0" scorer.py &'


def text_of(name):
    return Path(name).read_text() if Path(name).exists() else ""


def said(words):
    wait_until(lambda: words in text_of("err.txt"), what=repr(words))


@pytest.fixture
def start(server, tmp_path, monkeypatch):
    """Starts a run on a shell script, and gives it with its scorer's process."""
    monkeypatch.chdir(tmp_path)
    Path("scorer.py").write_text(SCORER)
    Path("stopped.csv").write_text("id\n" + "".join(f"q{n}\n" for n in range(50)))

    def end(run):
        with suppress(ProcessLookupError):
            os.killpg(run.pid, signal.SIGKILL)

    with ExitStack() as stack:

        def start(script, *more, stderr=None):
            flags = ["--url", server.url, "--questions=stopped.csv", "--history=none", "--budget=9", *more]
            command = [sys.executable, "-m", "faqserve", "run", "command", *flags, "--", "sh", "-c", script]
            command += [sys.executable, "{ids}", "{results}"]
            with Path("err.txt").open("w") as err:
                run = subprocess.Popen(
                    command, stdout=err, stderr=stderr or err, env=environment(), process_group=0
                )
            stack.enter_context(run)
            stack.callback(end, run)
            return run, psutil.Process(int(wait_until(lambda: text_of("scorer.pid"), 120)))

        yield start


def assert_stopped(run, scorer):
    assert run.wait(120) == 130 and "Traceback" not in text_of("err.txt"), text_of("err.txt")
    wait_until(lambda: has_ended([scorer]))


@pytest.mark.parametrize("script", [IN_FRONT, BEHIND, LEFT_BEHIND, f"env -i {IN_FRONT}"])
def test_kill_stops_the_scorer_under_a_shell(start, script):
    run, scorer = start(script)
    if script == LEFT_BEHIND:
        said("still at work")
    run.terminate()
    assert_stopped(run, scorer)
    assert "SIGTERM follows" not in text_of("err.txt")


def test_a_shells_trap_runs_without_waiting_for_its_scorer(start):
    run, scorer = start(f"trap 'touch cleaned; exit 1' TERM; {IN_FRONT}")
    run.terminate()
    assert_stopped(run, scorer)
    assert Path("cleaned").exists()


def test_after_ctrl_c_a_scorer_has_time_to_save_its_work(start):
    run, scorer = start(IN_FRONT)
    os.killpg(run.pid, signal.SIGINT)
    assert_stopped(run, scorer)
    assert Path("saved").exists()


def test_ctrl_c_stops_a_background_job_though_it_outlives_its_shell(start):
    run, scorer = start(BEHIND)
    os.killpg(run.pid, signal.SIGINT)
    assert_stopped(run, scorer)
    assert "SIGTERM follows" in text_of("err.txt")


def test_ctrl_c_stops_the_scorer_though_it_has_ended_the_reader_of_the_output(start):
    run, scorer = start(BEHIND, stderr=subprocess.PIPE)
    # As `tee` does.
    run.stderr.close()
    os.killpg(run.pid, signal.SIGINT)
    assert run.wait(120) not in (0, 1, 3)
    wait_until(lambda: has_ended([scorer]), 20)


def test_further_interrupts_end_a_scorer_that_ignores_both_signals(start):
    run, scorer = start('"$0" scorer.py deaf & wait')
    os.killpg(run.pid, signal.SIGINT)
    for then in ("SIGTERM", "SIGKILL"):
        said(f"{then} follows")
        assert not has_ended([scorer])
        os.killpg(run.pid, signal.SIGINT)
    assert_stopped(run, scorer)


def test_a_run_that_waits_for_another_runs_program_does_not_stop_it(start):
    _, scorer = start(IN_FRONT)
    [session] = re.findall(r"^session (\w+)", text_of("err.txt"), re.MULTILINE)
    second, _ = start(IN_FRONT, "--session", session)
    said("still at work")
    second.terminate()
    assert second.wait(120) == 130 and not has_ended([scorer])
