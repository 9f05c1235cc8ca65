import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from faqserve.cli.main import app
from tests.analyses.examples import EXAMPLES, OPTIONS


def arguments(kind):
    flags = [text for name, value in OPTIONS[kind].items() for text in (f"--{name}", str(value))]
    return [kind, str(EXAMPLES / f"{kind}.csv"), *flags]


def invoke(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


@pytest.mark.parametrize("kind", OPTIONS)
def test_text_opens_with_the_finding_that_json_holds(kind):
    result = json.loads(invoke(*arguments(kind), "--json"))
    assert invoke(*arguments(kind)).startswith(result["finding"])
    if kind in ("factorial", "error-budget"):
        assert {"prompt", "residual"} <= result["variances"].keys()
    if kind in ("error-budget", "dependence"):
        assert result["score"]["low"] < result["score"]["estimate"] < result["score"]["high"]


def test_costs_and_a_report(tmp_path):
    flags = [
        "--stage-cost",
        "item:prompt=5",
        "--max-levels",
        "judge=4",
        "--report",
        tmp_path / "r.html",
        "--json",
    ]
    designs = json.loads(invoke(*arguments("error-budget"), *flags))["designs"]
    assert (designs["budget"], designs["best"]["counts"]["judge"]) == (600 + 5 * 200, 4)
    assert "<svg" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_the_plan_command(tmp_path):
    flags = ["--factor", "model=a,b", "--factor", "top_p=0.1, 0.9", "--out", tmp_path / "p.csv", "--json"]
    assert json.loads(invoke("factorial-plan", EXAMPLES / "prompts.csv", *flags))["runs"] == 20


def test_bad_input_exits_with_2_and_one_line():
    command = [sys.executable, "-m", "faqserve", *arguments("compare"), "--score", "corect"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "Did you mean 'correct'?" in done.stderr
