import json
import random
from pathlib import Path

import pytest
from typer.testing import CliRunner

from faqserve.cli.main import app
from faqserve_client import InputError
from tests.logs.written import SECRET, inspect_log, lm_eval_log, write_inspect, write_lm_eval
from tests.servers import server as server

CHOICE = ("--metric", "acc", "--filter", "loose")


def run(*arguments):
    done = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def test_bank_add_sends_no_key_and_a_log_counts_once(server, tmp_path):
    first, url = write_lm_eval(tmp_path / "a", lm_eval_log()), ("--url", server.url)
    assert run("bank", "add", "logs", first, *CHOICE, *url)["settings"]["num_fewshot"] == 2
    with pytest.raises(ValueError, match="--metric is given 2 times"):
        run("bank", "add", "logs", first, "--metric", "f1", *CHOICE, *url)
    write_lm_eval(tmp_path / "b", lm_eval_log((0, 1), dtype="float16", size=4))
    assert [run("bank", "add", "logs", tmp_path, *url)["version"] for _ in range(2)] == [2, 2]
    rows = run("bank", "show", "logs", *url)["rows"]
    assert [(row["name"], row["complete"]) for row in rows] == [
        ("org/model", True),
        ("org/model (float16)", False),
    ]
    run("bank", "add", "inspected", log := write_inspect(tmp_path / "x.json", inspect_log()), *url)
    with server.client() as client:
        assert SECRET not in str([client.bank(name) for name in ("logs", "inspected")] + rows)
        for whole in (log, ("x.json", log.read_bytes())):
            with pytest.raises(InputError, match="can hold API keys"):
                client.add_bank("raw", whole)


@pytest.mark.parametrize("flag", ["--task", "--metric", "--filter"])
@pytest.mark.parametrize("command", ["bank inspect", "backtest", "plan --width 0.1", "compare", "dependence"])
def test_a_repeated_choice_is_refused(command, flag, tmp_path):
    with pytest.raises(ValueError, match=f"{flag} is given 2 times"):
        run(*command.split(), write_lm_eval(tmp_path, lm_eval_log()), flag, "a", flag, "b")


def test_backtests_and_analyses_take_logs(tmp_path):
    chance = random.Random(0)
    for model in range(12):
        scores = [int(chance.random() < 0.1 + model / 24 + 0.3 * (n % 2)) for n in range(60)]
        write_lm_eval(tmp_path / f"{model:02}", lm_eval_log(scores, date=1.7e9 + model * 1e6))
    quick = ("--budgets", 20, "--methods", "random", "--repeats", 1, "--workers", 1)
    assert run("backtest", tmp_path, *CHOICE, *quick)["results"][0]["budget"] == 20
    assert "org/model (2023-11-14)" in run("compare", tmp_path, *CHOICE)["finding"]
    score = run("dependence", tmp_path / "11", *CHOICE, "--projection", "pca")["plain_mean"]
    assert score["estimate"] == pytest.approx(sum(scores) / 60)


def test_bank_add_takes_a_harbor_job_and_models_that_their_folders_name(server):
    cases, url = Path(__file__).parents[1] / "cases", ("--url", server.url)
    files = sorted(cases.glob("model-named-by-folder/*/eval_all.json"))
    run("bank", "add", "folders", *files, "--score-column", "pass@1", *url)
    assert [row["name"] for row in run("bank", "show", "folders", *url)["rows"]] == ["model-a", "model-b"]
    added = [run("bank", "add", "agents", cases / "nested-fields" / "harbor-job", *url) for _ in range(2)]
    assert [(bank["version"], bank["models"], bank["questions"]) for bank in added] == [(1, 1, 4)] * 2


def test_analyses_take_scores_outside_the_unit_range(tmp_path):
    write_inspect(tmp_path / "a.json", inspect_log((3, 9, 7, -1), mean=4.5))
    write_inspect(tmp_path / "b.json", inspect_log((4, 9, 10, 1), mean=6, model="p/other"))
    assert [system["mean"] for system in run("compare", tmp_path)["systems"]] == [4.5, 6]
    with pytest.raises(ValueError, match="counts successes, and 'judge' is graded"):
        run("dependence", tmp_path / "a.json")
    log = write_inspect(tmp_path / "a.json", inspect_log((100, 0, 100, 100, 0), mean=60))
    assert run("dependence", log, "--projection", "pca")["plain_mean"]["estimate"] == 0.6
