"""Backtests and plans of suites and races, on simulated histories."""

import json

import numpy as np
import pandas
import pytest

import faqserve
from benchmarks.adaptive.banks import bank_of
from faqserve.adaptive.holdout.suites import split_suite
from faqserve.errors import InputError
from tests.adaptive.simulated import simulated_scores
from tests.servers import run_command

TABLES = {"a": simulated_scores(16, 150, 0), "b": simulated_scores(16, 100, 1)}


def test_a_held_out_model_leaves_every_history():
    banks = {"a": bank_of(TABLES["a"]), "b": bank_of(TABLES["b"]).with_rows(range(15, 2, -1))}
    splits, aligned = split_suite(banks)
    assert aligned and [row.name for row in splits["b"].models] == ["m6", "m10", "m14"]
    assert np.array_equal(splits["b"].scores, TABLES["b"][[6, 10, 14]])
    splits, aligned = split_suite(banks | {"b": banks["b"].with_rows(range(4))})
    tried = {row.name for split in splits.values() for row in split.models}
    assert not aligned and not any(tried & split.history.row_positions.keys() for split in splits.values())


def test_a_plan_foresees_what_real_suites_take():
    plan = faqserve.plan_suite(
        {task: bank_of(own) for task, own in TABLES.items()}, width=0.15, runs=8, workers=1
    )
    hidden = [3, 7, 11, 15]
    suite = faqserve.fit_suite({task: bank_of(np.delete(own, hidden, 0)) for task, own in TABLES.items()})
    real = [
        faqserve.evaluate_suite(
            suite, lambda task, id, row=row: TABLES[task][row, int(id[1:])], width=0.15, seed=99
        ).calls
        for row in hidden
    ]
    assert plan.median == pytest.approx(np.median(real), rel=0.2) and plan.width <= 0.15
    assert (plan.models, plan.questions) == (4, 250)


def test_a_plan_allows_for_the_calls_in_flight():
    banks = {task: bank_of(own) for task, own in TABLES.items()}
    alone, wide = (
        faqserve.plan_suite(banks, threshold=0.05, concurrency=slots, runs=4, workers=1) for slots in (1, 256)
    )
    assert alone.median < wide.median


def test_a_race_needs_enough_held_out_models():
    with pytest.raises(InputError, match="gives 4 models: too few for a race of 5"):
        faqserve.backtest_race(bank_of(TABLES["a"]), 5)


def test_the_commands(tmp_path):
    files = [tmp_path / f"{task}.csv" for task in TABLES]
    for file, scores in zip(files, TABLES.values(), strict=True):
        table = pandas.DataFrame(scores).add_prefix("q").rename(index="m{}".format)
        table.to_csv(file, index_label="model")
    common = ("--runs", 4, "--workers", 1)
    suite = run_command("plan", *files, "--suite", "--budget", 80, "--cost-per-call", 0.5, *common)
    assert (
        "about 80 calls, 32% of full runs. That costs about 40.00" in suite.stdout
        and "b.csv: " in suite.stdout
    )
    race = json.loads(
        run_command(
            "backtest", files[0], "--race", 3, "--tolerance", 0, "--concurrency", 4, *common, "--json"
        ).stdout
    )
    assert (race["right"], race["decided"], race["questions"]) == (1, 1, 450) and race["median"] < 450
    mixed = run_command("backtest", *files, "--suite", "--width", 0.1, "--methods", "random")
    assert mixed.returncode == 2 and "--methods is not for suites" in mixed.stderr


def test_the_command_plans_one_run_for_a_budget_and_a_baseline(tmp_path):
    table = pandas.DataFrame(TABLES["a"]).add_prefix("q").rename(index="m{}".format)
    table.to_csv(file := tmp_path / "a.csv", index_label="model")
    found = json.loads(run_command("plan", file, "--budget", 60, "--paired", "--json").stdout)
    assert (found["median"], found["share_of_full_run"], found["paired"]) == (60, 0.4, True)
    assert found == faqserve.plan(faqserve.read_bank(file), None, budget=60, paired=True).to_dict()
    assert "--paired is not for suites" in run_command("plan", file, "--race", 3, "--paired").stderr
