"""The most used tasks of inspect_evals, unchanged, on made-up data: the adapter against a full run."""

import csv
import sys
from importlib import import_module
from types import SimpleNamespace

import pytest

import faqserve
from faqserve.errors import TableError
from faqserve_client import InputError
from faqserve_client.harnesses.inspect import evaluate
from tests.harnesses import made_up
from tests.harnesses.conftest import require
from tests.harnesses.differential import assert_same_as_harness

_CHECKS = {
    "punctuation:no_comma": lambda reply: "," not in reply,
    "startend:quotation": lambda reply: reply.startswith('"'),
    "detectable_format:title": lambda reply: "<<" in reply,
}


def _follows(example, reply, strict):
    followed = [
        _CHECKS[kind](reply) or (not strict and "Well" in reply) for kind in example.instruction_id_list
    ]
    return SimpleNamespace(follow_all_instructions=all(followed), follow_instruction_list=followed)


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    require("inspect_evals")
    monkeypatch.chdir(tmp_path)
    for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setattr("datasets.load_dataset", made_up.load_dataset)
    for module, constant, path in [
        ("gpqa.gpqa", "GPQA_DIAMOND_CACHE_PATH", "Idavidrein/gpqa"),
        ("simpleqa.dataset", "SIMPLEQA_CACHE_PATH", "simpleqa"),
    ]:
        rows, module = made_up.records(path), import_module(f"inspect_evals.{module}")
        with (file := tmp_path / f"{constant}.csv").open("w", newline="") as stream:
            writer = csv.DictWriter(stream, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        monkeypatch.setattr(module, constant, file)
        monkeypatch.setattr(module, "download", lambda *_: None)
    # IFEval's checkers are a package that is published as source only.
    checkers = SimpleNamespace(
        InputExample=SimpleNamespace, ensure_nltk_resource=lambda: None, test_instruction_following=_follows
    )
    monkeypatch.setitem(sys.modules, "instruction_following_eval.evaluation", checkers)
    monkeypatch.setattr(
        import_module("inspect_evals.ifeval.ifeval"), "require_optional_dependency", lambda *_: None
    )


def full_run(task, model, task_args, eval_args):
    from inspect_ai import eval

    [log] = eval(task, model=model, task_args=task_args, log_dir="full", display="none", **eval_args)
    assert log.status == "success", log.error
    return log


def graded_by(**roles):
    return {"model_roles": {role: f"scripted/{name}" for role, name in roles.items()}}


HLE = {"only_hle_verified_gold": False}, graded_by(grader="grades", grader_2="grades-2")
ORIGINAL = {"scorer": "original"}, graded_by(grader="abc")
WORKING = [
    ("mmlu_0_shot", "letters", None, None, {}, {}),
    ("mmlu_0_shot", "letters", None, None, {}, {"reasoning_effort": "high"}),
    ("mmlu_5_shot", "letters", None, None, {"cot": True}, {"temperature": 0.5}),
    ("gsm8k", "numbers", None, None, {}, {"max_tokens": 64}),
    ("gpqa_diamond", "letters", None, None, {}, {}),
    ("ifeval", "essays", None, None, {}, {}),
    ("ifeval", "essays", "prompt_loose_acc", "prompt_loose_acc", {}, {}),
    ("hle", "numbers", None, None, *HLE),
    ("simpleqa", "numbers", None, None, {}, graded_by(grader="abc")),
    ("simpleqa", "numbers", None, None, *ORIGINAL),
    ("simpleqa", "numbers", "simpleqa_scorer.not_attempted", "not_attempted", *ORIGINAL),
    ("bbeh_mini", "puzzles", None, None, {}, {}),
]


@pytest.mark.parametrize(
    ("task", "model", "metric", "figure", "task_args", "eval_args"),
    WORKING,
    ids=[case[0] for case in WORKING],
)
def test_the_adapter_gives_the_harness_its_own_score(
    server, client, bank, task, model, metric, figure, task_args, eval_args
):
    from tests.harnesses.inspect_model import ASKED

    task, model = f"inspect_evals/{task}", f"scripted/{model}"
    ASKED.clear()
    results = full_run(task, model, task_args, eval_args).results
    whole = dict(ASKED)
    ASKED.clear()

    report = evaluate(
        task, model, metric=metric, task_args=task_args, eval_args=eval_args, url=server.url, bank=bank
    )

    assert dict(ASKED) == whole
    headline = results.scores[0].metrics[figure or results.headline.metric].value
    assert_same_as_harness(client, report, headline, "full", metric=metric)


@pytest.mark.slow
def test_a_ratio_is_the_harnesss_own_figure(server, bank):
    import_module("tests.harnesses.inspect_model")
    task, model = "inspect_evals/ifeval", "scripted/essays"
    names = ["prompt_strict_acc", "prompt_loose_acc", "inst_strict_acc", "inst_loose_acc"]
    figures = full_run(task, model, {}, {}).results.scores[0].metrics
    result = evaluate(task, model, metric=names, url=server.url, bank=bank).result
    found = [own.estimate for own in (result, *result.metrics.values())]
    assert found == pytest.approx([figures[name].value for name in names], abs=1e-9) and len(set(found)) == 4
    with pytest.raises(InputError, match="Only a mean"):
        evaluate(task, model, metric="prompt_strict_acc,final_acc", url=server.url, bank=bank)


@pytest.mark.parametrize(
    ("task", "model", "metric", "arguments"),
    [
        ("bbeh", "puzzles", None, ({}, {})),
        ("ifeval", "essays", "inst_strict_acc", ({}, {})),
        ("ifeval", "essays", "instruction_following.inst_level_loose", ({}, {})),
        ("simpleqa", "numbers", "f_score", ORIGINAL),
        pytest.param("hle", "numbers", "cerr", HLE, marks=pytest.mark.slow),
    ],
)
def test_what_is_no_mean_is_refused_before_anything_is_spent(server, bank, task, model, metric, arguments):
    from tests.harnesses.inspect_model import ASKED

    ASKED.clear()
    task, model, (task_args, eval_args) = f"inspect_evals/{task}", f"scripted/{model}", arguments
    options = {"task_args": task_args, "eval_args": eval_args, "url": server.url, "bank": bank}
    with pytest.raises(InputError, match=r"Only a mean|no such score") as refusal:
        evaluate(task, model, metric=metric, **options)
    assert not ASKED
    for advised in str(refusal.value).split("--metric ")[1:2]:
        assert evaluate(task, model, metric=advised.strip(), budget=2, **options).result.scored == 2
    full_run(task, model, task_args, eval_args)
    with pytest.raises((TableError, faqserve.errors.SettingsError), match=r"not a mean|Choose one of"):
        faqserve.read_bank("full", metric=metric)
