"""A run that goes on is about the model that it began with, or is refused before a call is made."""

import os
import shutil
from pathlib import Path

import pytest

from faqserve_client import ConflictError, InputError
from faqserve_client._runner.same_model import Fingerprint
from faqserve_client.harnesses import endpoint, inspect
from tests.harnesses.chat_mock import chat_mock
from tests.harnesses.conftest import require
from tests.harnesses.served import mock as mock
from tests.harnesses.served import run as run
from tests.harnesses.served import tasks as tasks

on_an_endpoint = pytest.mark.parametrize("run", ["endpoint"], indirect=True)


def reopened(run, client, **options):
    """The id of a running session that has 20 scores of the model p90."""
    first = run("p90", 4, budget=20, **options)
    client.session(first.session_id).extend(budget=40)
    return first.session_id


@pytest.mark.parametrize("name", [None, "nightly"])
def test_another_model_cannot_resume_a_session_whatever_it_is_called(run, client, mock, name):
    session = reopened(run, client, name=name)
    with pytest.raises(InputError, match=r"is about another model.*--same-model"):
        run("p20", 4, session=session, name=name)
    assert len(mock.seen) == 20
    assert run("p90", 8, session=session).result.scored == 40


@on_an_endpoint
def test_a_finished_result_is_not_given_for_another_model(run, mock):
    session = run("p90", 4, budget=20, name="nightly").session_id
    for again in ({"session": session}, {"extend": session, "budget": 40}):
        with pytest.raises(InputError, match="is about another model"):
            run("p20", 4, name="nightly", **again)
    assert len(mock.seen) == 20


@on_an_endpoint
def test_a_model_that_has_moved_says_so_once(run, client, server):
    session = reopened(run, client)
    with chat_mock() as moved:
        model = endpoint.EndpointModel("p90", moved.url, parameters={"max_tokens": 8})
        where = {"url": server.url, "progress": False}
        with pytest.raises(InputError, match=r"at another address.*--same-model"):
            endpoint.evaluate(model, session=session, **where)
        assert not moved.seen
        assert endpoint.evaluate(model, session=session, same_model=True, **where).result.scored == 40
        assert endpoint.evaluate(model, extend=session, budget=50, **where).result.scored == 50


@on_an_endpoint
def test_a_session_from_the_dashboard_belongs_to_the_first_model_and_settings(run, client, bank, mock):
    session = client.create_session(bank, "candidate", budget=20)
    run("p90", 4, session=session.id)
    session.extend(budget=40)
    with pytest.raises(InputError, match="is about another model"):
        run("p20", 4, session=session.id)
    with pytest.raises(InputError, match="began with other settings"):
        run("p90", 4, session=session.id, system="Be brief.", same_model=True)
    assert len(mock.seen) == 20


@on_an_endpoint
def test_scores_from_before_scorers_were_recorded_go_by_the_name(run, client, bank, mock):
    session = client.create_session(bank, "p90", budget=20)
    session.tell(dict.fromkeys(session.ask(5), 1))
    with pytest.raises(InputError, match="is about another model, 'p90'"):
        run("p20", 4, session=session.id)
    assert not mock.seen and run("p90", 4, session=session.id).result.scored == 20


@on_an_endpoint
def test_a_scorer_holds_a_session_only_while_it_has_scores_or_leases(run, client, bank):
    session = client.create_session(bank, "m", budget=20)
    session.set_scorer({"model": "one"})
    asked = session.ask(2)
    with pytest.raises(ConflictError, match="being scored by another model"):
        session.set_scorer({"model": "other"})
    session.tell(release=asked)
    session.set_scorer({"model": "other"})
    assert client.session(session.id).info["scorer"] == {"model": "other"}


@on_an_endpoint
def test_a_pair_keeps_its_baseline(run, mock):
    def paired(baseline, **options):
        model = endpoint.EndpointModel(baseline, mock.url)
        return run("p90", 4, baseline=model, baseline_name="old", **options)

    first = paired("p70", budget=10)
    with pytest.raises(InputError, match="is about another baseline"):
        paired("p20", extend=first.session_id, budget=20)
    assert len(mock.seen) == 20


@on_an_endpoint
def test_a_race_keeps_its_entrants_and_its_spent_budget(run, server, bank, mock):
    def race(second, **options):
        entrants = {
            "a": endpoint.EndpointModel("p70", mock.url),
            "b": endpoint.EndpointModel(second, mock.url),
        }
        return endpoint.select_best(
            entrants, url=server.url, bank=bank, progress=False, sampled=False, **options
        )

    first = race("p72", budget=30, tolerance=0.01)
    with pytest.raises(InputError, match=r"b: .*is about another model"):
        race("p20", extend=first.study_id, budget=60)
    with pytest.raises(InputError, match="spent its budget of 30"):
        race("p72", extend=first.study_id, tolerance=0.001)
    assert len(mock.seen) == first.result.calls
    assert 30 < race("p72", extend=first.study_id, budget=60).result.calls <= 60


@on_an_endpoint
def test_a_row_is_topped_up_only_by_its_own_model(run, client, bank, mock):
    run("p90", 4, budget=280, name="nightly", add_to_history=True)
    client.wait_for_bank(bank)
    with pytest.raises(InputError, match="the row 'nightly' is of a model with other arguments"):
        run("p20", 4, top_up="nightly", name="nightly")
    assert len(mock.seen) == 280
    assert run("p90", 4, top_up="nightly", name="nightly").result.scored == 20


def test_inspects_variables_that_are_not_read_are_refused(monkeypatch):
    require("inspect_ai")
    from faqserve_client.harnesses.inspect.loading import environment_arguments

    monkeypatch.setenv("INSPECT_EVAL_LOG_FORMAT", "json")
    monkeypatch.setenv("INSPECT_EVAL_TEMPERATURE", "0.5")
    assert environment_arguments() == {"temperature": 0.5}
    monkeypatch.setenv("INSPECT_EVAL_MODEL_ARGS", "revision=old")
    with pytest.raises(InputError, match="INSPECT_EVAL_MODEL_ARGS would change"):
        environment_arguments()


def test_a_checkpoint_that_is_written_over_is_another_model(tmp_path):
    def fingerprint(**more):
        return Fingerprint.of("hf", {"pretrained": str(tmp_path), **more})

    (weights := tmp_path / "model.safetensors").write_bytes(b"old")
    before = fingerprint()
    (tmp_path / "optimizer.pt").write_bytes(b"state")
    assert fingerprint(batch_size=4, device="cuda:1", token="secret") == before
    assert before not in (
        fingerprint(dtype="float16"),
        fingerprint(peft="adapter"),
        fingerprint(revision="v2"),
    )
    weights.write_bytes(b"new")
    os.utime(weights, ns=(0, weights.stat().st_mtime_ns + 10**9))
    assert fingerprint() != before


def test_a_checkpoint_in_a_subfolder_counts_too(tmp_path):
    (tmp_path / "last").mkdir()
    arguments, found = {"pretrained": str(tmp_path), "subfolder": "last"}, set()
    for weights in (b"old", b"newer"):
        (tmp_path / "last" / "model.safetensors").write_bytes(weights)
        found.add(Fingerprint.of("hf", arguments))
    assert len(found) == 2


def test_a_gateway_may_choose_the_model_by_a_header_or_the_query():
    def address(query="", **header):
        return Fingerprint.of("chat", {"header": header}, f"https://example.com/v1?{query}").address

    assert address("deployment=blue") != address("deployment=green")
    assert address(deployment="blue") != address(deployment="green")
    assert address("sig=1", Authorization="Bearer 1") == address()


def test_a_model_that_inspect_has_built_goes_by_its_own_arguments(server, client, bank, mock, tmp_path):
    require("openai")
    from inspect_ai.model import get_model

    def run(deployment, **options):
        given = {"base_url": mock.url, "api_key": "none", "default_query": {"deployment": deployment}}
        task = f"{shutil.copy(Path(__file__).with_name('inspect_served_task.py'), tmp_path)}"
        where = {"url": server.url, "bank": bank, "progress": False, "sampled": False}
        model, logs = get_model("openai-api/mock/p90", **given), {"log_dir": str(tmp_path)}
        return inspect.evaluate(task, model, eval_args=logs, **where, **options)

    first = run("blue", budget=4)
    with pytest.raises(InputError, match="is about another model"):
        run("green", extend=first.session_id, budget=8)
    assert run("blue", extend=first.session_id, budget=8).result.scored == 8


def test_a_network_that_differs_only_in_its_embeddings_is_another_model():
    require("lm_eval")
    import torch

    from faqserve_client.harnesses.lm_eval.harness import _fingerprint

    before = _fingerprint(network := torch.nn.Embedding(50, 8, padding_idx=0))
    network.weight.data[1:] += 1
    assert _fingerprint(network) != before


def test_a_new_key_is_not_another_model():
    def fingerprint(key):
        arguments = {"model": "m", "api_key": key, "header": {"x-api-key": key}}
        return Fingerprint.of("chat", arguments, f"https://me:{key}@example.com/v1?key={key}")

    assert fingerprint("old") == fingerprint("new")
