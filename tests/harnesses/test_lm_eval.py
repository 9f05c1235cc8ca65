"""The real lm-eval against a real server."""

import json
import random

import pytest

import faqserve
from faqserve.banks.archive import dump_bank
from faqserve_client import InputError, ScoringError
from faqserve_client.errors import ModelError
from faqserve_client.harnesses.lm_eval import LmEvalModel, LmEvalTask
from tests.harnesses.chat_mock import chat_mock, completion, number_in
from tests.harnesses.conftest import require, row_scores, scores_of
from tests.harnesses.lm_eval_tasks import full_run, scripted, write_tasks

SMALL_MODEL = "distilbert/distilgpt2"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    require("lm_eval")
    write_tasks(made := tmp_path_factory.mktemp("tasks"))
    with pytest.MonkeyPatch.context() as patch:
        # Listing the machine's packages for each log takes seconds.
        patch.setattr("lm_eval.evaluator.add_env_info", lambda results: None)
        yield made


def add_logs(client, bank, logs, **choice):
    read = faqserve.read_bank(logs, **choice)
    client.add_bank(bank, ("logs.faqbank", dump_bank(read)))
    return read


CHAT = {"apply_chat_template": True, "system_instruction": "Be brief.", "num_fewshot": 3}


@pytest.mark.parametrize(
    ("task", "choice", "options"),
    [
        ("write", {"filter": "flexible"}, {"gen_kwargs": {"max_gen_toks": 5}}),
        ("both", {}, {}),
        ("shuffled", {"metric": "acc_norm"}, CHAT),
    ],
)
def test_prompts_and_scores_match_the_full_runs(
    server, client, bank, folder, tmp_path, capsys, task, choice, options
):
    whole, part = scripted(), scripted()
    results = full_run(whole, task, folder, tmp_path, **options)
    history = add_logs(client, bank, tmp_path, **choice)
    assert "sk-secret" in next(tmp_path.rglob("results*")).read_text()
    assert "sk-secret" not in repr((history.rows, history.settings, history.questions))

    adapter = LmEvalTask(task, include_path=folder, **options)
    report = adapter.evaluate(part, name="new", url=server.url, bank=bank, budget=14, questions_per_batch=3)

    scores = scores_of(client, report.session_id)
    assert len({key[:2] for key in part.asked}) == len(scores) == 14
    assert part.asked.items() <= whole.asked.items()
    assert scores.items() <= row_scores(history).items() and set(row_scores(history).values()) == {0, 1}
    assert "settings differ" not in capsys.readouterr().err
    if task == "both":
        everything = adapter.evaluate(
            scripted(), name="all", url=server.url, bank=bank, not_worse_than="scripted"
        )
        assert everything.session["average"] == "macro" and everything.gate == "pass"
        assert everything.result.estimate == pytest.approx(results["results"]["both"]["acc,none"])
        assert {group.name: group.estimate for group in everything.result.groups} == pytest.approx(
            {name: results["results"][name]["acc,none"] for name in ("pick", "pick_few")}
        )


def test_a_first_run_makes_the_bank_and_others_are_checked_against_it(server, client, bank, folder, capsys):
    where = {"url": server.url, "bank": bank, "progress": False}
    with pytest.raises(InputError, match="--metric acc_norm --filter none"):
        LmEvalTask("pick", include_path=folder).evaluate(scripted(), name="m", **where)
    with pytest.raises(InputError, match="'chrf' as a mean"):
        LmEvalTask("write", include_path=folder, metric="chrf").evaluate(scripted(), name="m", **where)
    LmEvalTask("pick", include_path=folder, metric="acc", limit=9).evaluate(
        scripted(), name="few", budget=2, **where
    )
    task, unused = LmEvalTask("pick", include_path=folder), scripted()
    with pytest.raises(InputError, match="lacks 31 of the task's 40"):
        task.evaluate(unused, name="m", **where)
    first = task.evaluate(scripted(), name="first", add_questions=True, add_to_history=True, **where)
    assert client.bank(bank)["models"] == 1 and client.bank(bank)["settings"]["num_fewshot"] == 2
    gated = task.evaluate(scripted(), name="second", not_worse_than="first", margin=0.1, **where)
    assert gated.gate == "pass" and gated.session["threshold"] == pytest.approx(first.result.estimate - 0.1)

    other = LmEvalTask("pick_few", include_path=folder)
    apart = other.evaluate(scripted(), name="m", **where)
    assert (apart.session["bank"], apart.result.labels) == (f"{bank}.pick_few", 8)
    assert client.bank(bank)["questions"] == 40
    with pytest.raises(InputError, match="'first'"):
        other.evaluate(unused, name="m", not_worse_than="first", **where)
    zero_shot = LmEvalTask("pick", include_path=folder, num_fewshot=0)
    with pytest.raises(InputError, match=r"no verdict against 'first'.*num_fewshot is 0, not 2"):
        zero_shot.evaluate(unused, name="m", not_worse_than="first", **where)
    assert not unused.asked
    capsys.readouterr()
    zero_shot.evaluate(scripted(), name="zero", add_to_history=True, **where)
    assert "settings differ" in capsys.readouterr().err
    with pytest.raises(InputError, match="no verdict against 'zero'"):
        task.evaluate(unused, name="m", not_worse_than="zero", **where)


def test_paired_models_get_the_same_questions(server, client, bank, folder):
    one, other = scripted("a"), scripted("b")
    task = LmEvalTask("pick_few", include_path=folder, metric="acc")
    report = task.evaluate(one, baseline=other, name="a", baseline_name="b", url=server.url, bank=bank)
    own, baseline = (scores_of(client, report.session_id, side) for side in ("score", "baseline_score"))
    assert one.asked == other.asked and own != baseline
    assert report.result.estimate == pytest.approx((sum(own.values()) - sum(baseline.values())) / 8)


def test_a_failed_call_is_not_scored_without_a_rule(server, client, bank, folder):
    task, where = LmEvalTask("pick_few", include_path=folder, metric="acc"), {"url": server.url, "bank": bank}
    failing = scripted(broken="103 plus one is")
    with pytest.raises(ScoringError, match="out of memory") as stopped:
        task.evaluate(failing, name="m", attempts=1, questions_per_batch=2, **where)
    assert len(scores_of(client, stopped.value.session_id)) <= 6
    resumed = task.evaluate(scripted(), session=stopped.value.session_id, **where)
    ruled = task.evaluate(failing, name="m", attempts=1, failure_score=0.5, **where)
    changed = scores_of(client, ruled.session_id).items() - scores_of(client, resumed.session_id).items()
    assert [score for _, score in changed] == [0.5] and ruled.details["failed"] == 1
    with pytest.raises(ModelError, match="failed to load"):
        task.evaluate(LmEvalModel("no-such-kind"), **where)


def test_a_run_that_got_no_score_is_resumed_without_its_name(server, client, bank, folder):
    task, where = LmEvalTask("pick_few", include_path=folder, metric="acc"), {"url": server.url, "bank": bank}
    failing = scripted()
    failing.loglikelihood = lambda requests: 1 / 0
    with pytest.raises(ScoringError) as stopped:
        task.evaluate(failing, name="m", attempts=1, **where)
    assert not scores_of(client, stopped.value.session_id)
    resumed = task.evaluate(scripted(), session=stopped.value.session_id, **where)
    assert (resumed.session["model"], resumed.result.labels) == ("m", 8)


@pytest.mark.parametrize("answer", [completion(None), {"choices": [{"index": 0, "finish_reason": "error"}]}])
def test_a_missing_reply_is_a_failure(server, client, bank, folder, answer):
    with chat_mock() as mock:
        mock.interfere = lambda body: (200, {}, answer) if number_in(body) == 1 else None
        arguments = {"model": "p100", "base_url": f"{mock.url}/chat/completions", "num_concurrent": 3}
        model = LmEvalModel("local-chat-completions", arguments)
        task = LmEvalTask("write", include_path=folder, filter="flexible", apply_chat_template=True, limit=3)
        with pytest.raises(ScoringError, match="sent no reply") as stopped:
            task.evaluate(model, url=server.url, bank=bank, attempts=1)
    assert len(scores_of(client, stopped.value.session_id)) == 2


def test_a_real_model_from_the_command_line_and_in_a_training_loop(
    server, client, command, bank, folder, tmp_path
):
    require("transformers")
    import torch
    from lm_eval.models.huggingface import HFLM

    lm = HFLM(SMALL_MODEL, device="cpu", batch_size=8, dtype="float32")
    full_run(lm, "pick_few", folder, tmp_path, name=SMALL_MODEL)
    history = add_logs(client, bank, tmp_path, metric="acc")
    session = client.create_session(bank, "made in the dashboard", budget=5)
    flags = [
        "--model",
        "hf",
        "--model_args",
        f"pretrained={SMALL_MODEL},dtype=float32",
        "--tasks",
        "pick_few",
    ]
    done = command("lm-eval", "--session", session.id, *flags, "--include_path", folder, "--json")
    assert done.exit_code == 0 and json.loads(done.stdout)["result"]["scored"] == 5
    assert scores_of(client, session.id).items() <= row_scores(history).items()

    task, network, parent = LmEvalTask("pick_few", include_path=folder), lm.model.train(), None
    for step in range(2):
        states = random.getstate(), torch.get_rng_state().tolist()
        where = {"url": server.url, "bank": bank, "budget": 4}
        report = task.evaluate(network, tokenizer=lm.tokenizer, name=f"step-{step}", parent=parent, **where)
        assert network.training and states == (random.getstate(), torch.get_rng_state().tolist())
        assert report.session["parent"] == parent
        parent = report.session_id
        assert scores_of(client, parent).items() <= row_scores(history).items()
