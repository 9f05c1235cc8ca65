import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.server.conftest import one_store
from tests.server.samples import history_csv, questions_csv
from tests.servers import environment, free_port, run_command

ROOT = Path(__file__).parents[2]


def test_the_demo_shows_the_truth_beside_the_interval(tmp_path):
    demo = run_command("demo", "--exit", "--json", "--seed", 0, cwd=tmp_path)
    assert demo.returncode == 0, demo.stderr
    outcome = json.loads(demo.stdout)
    result = outcome["result"]
    assert result["stop_reason"] == "width" and result["scored"] < result["random_labels"]
    # One run in twenty misses its interval, so this allows five standard errors rather than its two.
    assert abs(result["estimate"] - outcome["true_score"]) < 0.075
    assert f"/#/sessions/{result['session_id']}" in demo.stderr and not list(tmp_path.iterdir())
    suite, race = outcome["suite"], outcome["race"]
    assert abs(suite["result"]["overall"]["estimate"] - suite["true_score"]) < 0.075
    assert race["result"]["decided"] and race["result"]["share_of_full_run"] < 1
    for kind in ("suite", "race"):
        assert f"A simulated {kind}: {outcome[kind]['url']}" in demo.stderr


def test_a_demo_that_is_stopped_before_its_end_does_not_exit_with_0():
    command = [sys.executable, "-m", "faqserve", "demo", "--exit", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, env=environment(), **pipes) as demo:
        next(line for line in demo.stderr if "/#/sessions/" in line)
        demo.terminate()
        out, err = demo.communicate(timeout=60)
    assert (demo.returncode, out) == (130, "") and "interrupted" in err and "Traceback" not in err


def test_the_starter_bank_is_what_its_generator_writes(tmp_path):
    subprocess.run([sys.executable, ROOT / "history" / "generate.py", tmp_path], check=True)
    written = {file.name: file.read_text() for file in tmp_path.iterdir()}
    assert written == {file.name: file.read_text() for file in (ROOT / "history").glob("starter-*.csv")}


@one_store
def test_banks_from_the_command_line(api, tmp_path):
    def bank(*arguments, **options):
        return run_command("bank", *arguments, env={"FAQSERVE_URL": api.url}, cwd=tmp_path, **options)

    (tmp_path / "history.csv").write_bytes(history_csv())
    (tmp_path / "questions.csv").write_bytes(questions_csv())
    (tmp_path / "bad.csv").write_text("model,q0\nx,7\n")
    added = bank("add", "by-command", "history.csv", "--questions", "questions.csv")
    assert added.stdout == "by-command v1: 8 models, 120 questions, ready\n"
    for arguments, words in (
        (["by-command", "bad.csv"], "bad.csv, line 2"),
        (["by-command", "no.csv"], "no.csv"),
    ):
        refused = bank("add", *arguments)
        assert (refused.returncode, refused.stdout) == (2, "") and words in refused.stderr
        assert len(refused.stderr.splitlines()) == 1

    assert bank("export", "by-command", "whole.faqbank").returncode == 0
    assert (
        json.loads(bank("add", "by-command", "whole.faqbank", "--replace", "--json").stdout)["version"] == 1
    )
    assert "m7: 0." in bank("show", "by-command").stdout
    (tmp_path / "one.csv").write_text("model,q1\na,1\n")
    assert bank("add", "single", "one.csv", "--no-wait").stdout.startswith("single v1: 1 model, 1 question,")
    assert bank("show", "single").stdout.endswith(", 1 score\n")
    assert bank("delete", "by-command", input="").returncode == 4
    deleted = bank("delete", "by-command", "--yes")
    assert (deleted.returncode, deleted.stdout) == (0, "")
    assert "removes 1 version, 0 sessions and 1 job. The latest version has 8 models" in deleted.stderr
    assert "by-command" not in bank("list").stdout


@one_store
def test_backup_and_restore(api, tmp_path):
    backup = run_command("backup", tmp_path / "backup.db", "--database", api.database, "--json")
    restored = run_command("restore", tmp_path / "backup.db", "--data", tmp_path / "new", "--json")
    assert (
        json.loads(backup.stdout) == json.loads(restored.stdout) and json.loads(backup.stdout)["banks"] >= 1
    )
    assert run_command("restore", __file__, "--data", tmp_path / "other").returncode == 2


@one_store
def test_failures_never_exit_as_a_verdict(api, tmp_path):
    dead = run_command("bank", "list", "--url", f"http://127.0.0.1:{free_port()}")
    taken = run_command("serve", "--data", tmp_path, env={"FAQSERVE_PORT": str(api.port)})
    for failed, words in ((dead, "no answer from"), (taken, "cannot listen")):
        assert failed.returncode == 4 and words in failed.stderr and "Traceback" not in failed.stderr


def test_every_option_of_serve_has_an_environment_variable():
    from typer.main import get_command

    from faqserve.cli.main import app

    for option in get_command(app).commands["serve"].params:
        assert option.envvar == f"FAQSERVE_{option.name.upper()}"


def test_help_loads_no_heavy_library():
    code = "import sys, faqserve.cli.main; print({'numpy', 'fastapi', 'sqlalchemy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize(("words", "code"), [(["compare", "missing.csv"], 2), (["--no-such-flag"], 4)])
def test_an_error_that_nobody_reads_does_not_exit_like_a_failed_gate(tmp_path, words, code):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as closed:
        command = [sys.executable, "-u", "-m", "faqserve", *words]
        assert subprocess.run(command, stderr=closed, cwd=tmp_path, env=environment()).returncode == code
