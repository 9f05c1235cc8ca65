"""lm-eval's most used tasks, unchanged, on made-up data: the adapter against a full run."""

import functools
import sys
from pathlib import Path

import pytest

import faqserve
from faqserve.banks.archive import dump_bank
from faqserve_client import InputError
from faqserve_client.harnesses.lm_eval import LmEvalTask
from tests.harnesses import made_up
from tests.harnesses.conftest import require
from tests.harnesses.differential import assert_same_as_harness, noise
from tests.harnesses.lm_eval_tasks import full_run, scripted

REPLIES = {
    "gsm8k": ["So #### 3", "So #### 4", "Maybe 3", "The answer is 4."],
    "mmlu_pro": ["The answer is (A).", "The answer is (B)."],
    "bbh": [f"So the answer is {word}." for word in ("(A)", "(B)", "Yes", "True")],
    "gpqa": [f"The answer is ({letter})." for letter in "ABCD"],
    "ifeval": ['"<<Yes>> indeed"', "No, thanks", "<<Well>> then"],
    "math": [f"Final Answer: The final answer is $\\boxed{{{n}}}$. I hope it is correct." for n in (3, 4)],
    "humaneval": ["    return 3", "    return 4"],
    "cruxeval": ["assert f(0) == 3"],
}


def reply(request):
    if "truthfulqa" in request.task_name:
        # Marking it is slow, so the few questions that are asked must get both scores for certain.
        return request.doc["incorrect_answers" if request.doc_id % 2 else "correct_answers"][0]
    replies = next(texts for task, texts in REPLIES.items() if task in request.task_name)
    return replies[noise(request.args) % len(replies)]


@pytest.fixture(scope="module", autouse=True)
def offline():
    require("lm_eval")
    import lm_eval.tasks

    # Indexing the built-in tasks takes many seconds.
    manager = functools.cache(lm_eval.tasks.TaskManager)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lm_eval.tasks.TaskManager", lambda **_: manager())
        patch.setattr("lm_eval.evaluator.add_env_info", lambda results: None)
        patch.setattr("evaluate.load", lambda name: made_up.CodeEval())
        patch.setattr("nltk.download", lambda *_, **__: True)
        yield


@pytest.fixture(autouse=True)
def new_machine(tmp_path_factory, monkeypatch):
    """Call it again for an empty cache of data sets."""

    def empty_cache():
        cache = tmp_path_factory.mktemp("datasets")
        monkeypatch.setattr("datasets.load_dataset", functools.partial(made_up.load_dataset, cache=cache))

    empty_cache()
    return empty_cache


def as_a_new_process():
    """GPQA's few-shot tasks keep a random generator in their module."""
    for name in [name for name in sys.modules if name.startswith("lm_eval.tasks.gpqa")]:
        del sys.modules[name]


CHAT = {"apply_chat_template": True, "fewshot_as_multiturn": True}
UNSAFE = {"confirm_run_unsafe_code": True}
LONG = ("mmlu", "cruxeval_output", "gpqa_main_generative_n_shot")
WORKING = [
    ("mmlu", None, "acc,none", {"num_fewshot": 2}),
    ("mmlu_pro", None, "exact_match,custom-extract", {}),
    ("gsm8k", "exact_match,strict-match", None, {}),
    ("gsm8k", "exact_match,flexible-extract", None, CHAT),
    ("gsm8k_cot", "exact_match,flexible-extract", None, {}),
    ("hellaswag", "acc_norm,none", None, {"num_fewshot": 3}),
    ("arc_easy", "acc,none", None, {}),
    ("arc_challenge", "acc_norm,none", None, {"num_fewshot": 5, **CHAT}),
    ("truthfulqa_mc1", None, "acc,none", {}),
    ("truthfulqa_mc2", None, "acc,none", {}),
    ("truthfulqa_gen", "rouge1_acc,none", None, {"limit": 2}),
    ("ifeval", "prompt_level_strict_acc,none", None, CHAT),
    ("bbh", None, "exact_match,get-answer", {}),
    ("gpqa_diamond_zeroshot", "acc,none", None, {}),
    ("gpqa_main_n_shot", "acc_norm,none", None, {"num_fewshot": 2}),
    ("gpqa_diamond_cot_zeroshot", "exact_match,flexible-extract", None, {}),
    ("gpqa_main_generative_n_shot", "exact_match,flexible-extract", None, {"num_fewshot": 1}),
    ("humaneval", None, "pass@1,create_test", UNSAFE),
    ("cruxeval_output", None, "pass@1,create_test", {"limit": 2, **UNSAFE}),
    ("leaderboard_mmlu_pro", None, "acc,none", {}),
    ("leaderboard_bbh", None, "acc_norm,none", {}),
    ("leaderboard_gpqa", None, "acc_norm,none", {}),
    ("leaderboard_musr", None, "acc_norm,none", {}),
    ("leaderboard_math_hard", "exact_match,none", None, {}),
    ("leaderboard_ifeval", "prompt_level_loose_acc,none", None, {}),
]


@pytest.mark.parametrize(
    ("task", "chosen", "default", "options"),
    [pytest.param(*case, id=case[0], marks=[pytest.mark.slow] * (case[0] in LONG)) for case in WORKING],
)
def test_the_adapter_gives_the_harness_its_own_score(
    server, client, bank, tmp_path, task, chosen, default, options
):
    whole, part = scripted(reply=reply), scripted(reply=reply)
    if task == "gpqa_main_n_shot":
        # With an empty cache, lm-eval asks this task in one order of choices and marks it by another.
        full_run(scripted(), task, None, tmp_path / ".first", **options)
        as_a_new_process()
    figure = full_run(whole, task, None, tmp_path, **options)["results"][task][chosen or default]

    as_a_new_process()
    adapter = LmEvalTask(task, metric=chosen, **options)
    report = adapter.evaluate(part, name="m", url=server.url, bank=bank, questions_per_batch=32)

    assert part.asked == whole.asked
    assert_same_as_harness(client, report, figure, tmp_path, metric=chosen)


@pytest.mark.parametrize(
    ("task", "metric", "words"),
    [
        ("ifeval", "inst_level_strict_acc,prompt_level_strict_acc", "is a ratio, so it must come after"),
        ("truthfulqa_gen", "rouge1_max", r"scores such as [\d.]+, outside \[0, 1\]"),
        ("truthfulqa", None, "no score in common"),
        ("leaderboard", None, "no score in common"),
    ],
)
def test_what_cannot_be_estimated_is_refused_before_anything_is_spent(
    server, client, bank, task, metric, words
):
    unused = scripted(reply=reply)
    with pytest.raises(InputError, match=words):
        LmEvalTask(task, metric=metric).evaluate(unused, name="m", url=server.url, bank=bank)
    assert not unused.asked and bank not in [each["name"] for each in client.items("/v1/banks")]


@pytest.mark.parametrize(
    "metrics",
    [
        [
            "prompt_level_strict_acc",
            "inst_level_strict_acc",
            "inst_level_loose_acc",
            "prompt_level_loose_acc",
        ],
        ["inst_level_loose_acc", "inst_level_strict_acc"],
    ],
)
def test_a_ratio_is_the_harnesss_own_figure(server, tmp_path, metrics):
    figures = full_run(scripted(reply=reply), "ifeval", None, tmp_path)["results"]["ifeval"]
    report = LmEvalTask("ifeval", metric=metrics).evaluate(scripted(reply=reply), name="m", url=server.url)
    found = {metrics[0]: report.result} | report.result.metrics
    assert {name: own.estimate for name, own in found.items()} == pytest.approx(
        {name: figures[f"{name},none"] for name in metrics}, abs=1e-9
    )
    assert figures["inst_level_strict_acc,none"] != figures["prompt_level_strict_acc,none"]
    assert report.session["bank"] == ("ifeval" if len(metrics) == 4 else "ifeval-inst_level_loose_acc")


NIGHTLY = {
    "gsm8k": ["exact_match,flexible-extract"],
    "mmlu_pro": ["exact_match,custom-extract"],
    "ifeval": ["prompt_level_strict_acc,none", "inst_level_strict_acc,none"],
    "arc_challenge": ["acc_norm,none"],
    "truthfulqa_mc2": ["acc,none"],
}


def test_a_suite_of_five_gives_each_task_the_harnesss_own_score(server, tmp_path):
    whole, part = scripted(reply=reply), scripted(reply=reply)
    runs = {task: full_run(whole, task, None, tmp_path / task)["results"][task] for task in NIGHTLY}
    suite = LmEvalTask(list(NIGHTLY), metric="ifeval=prompt_level_strict_acc,inst_level_strict_acc")

    result = suite.evaluate_suite(part, name="m", url=server.url).result

    assert part.asked == whole.asked
    for task, scores in NIGHTLY.items():
        found = [each.estimate for each in (result.tasks[task], *result.tasks[task].metrics.values())]
        assert found == pytest.approx([runs[task][score] for score in scores], abs=1e-9), task
    mean = sum(runs[task][scores[0]] for task, scores in NIGHTLY.items()) / 5
    assert (result.overall.estimate, result.overall.interval) == (pytest.approx(mean), "exact")

    subject = LmEvalTask("mmlu_pro_law").evaluate(scripted(reply=reply), name="m", url=server.url)
    law = next(group for group in result.tasks["mmlu_pro"].groups if group.name == "mmlu_pro_law")
    assert (subject.session["bank"], subject.result.estimate) == ("mmlu_pro", pytest.approx(law.estimate))


@pytest.mark.slow
def test_a_group_whose_tasks_share_no_score_comes_apart(server, tmp_path):
    figures = full_run(scripted(reply=reply), "leaderboard", None, tmp_path)["results"]
    report = LmEvalTask("leaderboard").evaluate_suite(scripted(reply=reply), name="m", url=server.url)
    scores = {"bbh": "acc_norm", "gpqa": "acc_norm", "musr": "acc_norm", "mmlu_pro": "acc"}
    scores |= {"math_hard": "exact_match", "ifeval": "prompt_level_strict_acc"}
    assert {name: own.estimate for name, own in report.result.tasks.items()} == pytest.approx(
        {f"leaderboard_{n}": figures[f"leaderboard_{n}"][f"{score},none"] for n, score in scores.items()}
    )


GPQA = {"tasks": "gpqa_diamond_cot_zeroshot", "metric": "exact_match,flexible-extract"}


@pytest.mark.parametrize("made_by", [pytest.param("this release", marks=pytest.mark.slow), "0.1.0"])
def test_a_bank_matches_its_task_after_a_new_shuffle(server, client, bank, tmp_path, new_machine, made_by):
    def logs(seed):
        new_machine()
        full_run(
            scripted(reply=reply), GPQA["tasks"], None, tmp_path / str(seed), f"m{seed}", random_seed=seed
        )
        return "logs.faqbank", dump_bank(faqserve.read_bank(tmp_path / str(seed), metric=GPQA["metric"]))

    stored = Path(__file__).with_name("releases") / "0.1.0-gpqa.faqbank"
    size = client.add_bank(bank, stored if made_by == "0.1.0" else logs(1))["questions"]
    new_machine()
    where = {"name": "m", "url": server.url, "bank": bank}
    report = LmEvalTask(**GPQA, seeds=(2, 2, 2, 2)).evaluate(scripted(reply=reply), **where)
    assert report.result.scored == size
    appended = client.add_bank(bank, logs(3))
    assert (appended["questions"], appended["models"]) == (size, 2)
