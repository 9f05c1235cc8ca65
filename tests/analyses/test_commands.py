import contextlib
import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from faqserve.cli.main import app
from faqserve.errors import InputError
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


def test_a_repeated_list_of_columns_adds_up():
    words = ["error-budget", EXAMPLES / "error-budget.csv", "--score", "score", "--item", "item", "--json"]
    result = json.loads(invoke(*words, "--facets", "prompt", "--facets", "judge"))
    assert [facet["name"] for facet in result["facets"]] == ["prompt", "judge"]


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


def test_output_in_an_encoding_that_lacks_its_signs(tmp_path):
    (path := tmp_path / "s.csv").write_text(
        "seed,old,新\n0,0.5,0.4\n1,0.6,0.3\n2,0.7,0.2\n", encoding="utf-8"
    )
    command = [sys.executable, "-m", "faqserve", "compare", path]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert done.returncode == 0 and done.stdout.startswith(rb"\u65b0 scores 0.3 lower than old")


@pytest.mark.parametrize("size", ["1e-300", "1e-100", "1e100", "1e200", "1e308"])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_extreme_numbers_give_a_result_or_a_message(size, tmp_path):
    plan = ["factorial-plan", EXAMPLES / "prompts.csv", "--factor", "m=a,b", "--out", tmp_path / "p.csv"]
    budget = arguments("error-budget")
    for words in (
        *([*budget, flag, size] for flag in ("--target-error", "--cost", "--budget")),
        [*budget, "--stage-cost", f"item={size}"],
        [*budget, "--cost", "1e-100", "--budget", size],
        [*arguments("dependence"), "--prior-rate", size],
        [*plan, "--effect", size],
        [*plan, "--effect", "1", "--sd", size],
        [*plan, "--effect", "1", "--replicates", int(float(size))],
    ):
        with contextlib.suppress(InputError):
            assert json.loads(invoke(*words, "--json"))


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_too_little_memory_gives_a_message(tmp_path):
    (path := tmp_path / "p.csv").write_text("p,s\n" + "".join(f"word{n},{n % 2}\n" for n in range(30_000)))
    capped = ["sh", "-c", 'ulimit -v 4194304; exec "$@"', "-", sys.executable, "-m", "faqserve"]
    done = subprocess.run(
        [*capped, "dependence", path, "--text", "p", "--successes", "s"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "takes 6.7 GiB" in done.stderr
