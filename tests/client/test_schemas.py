"""The client's copies of the server's types, against the server's OpenAPI document."""

import dataclasses
from typing import Literal, get_args, get_origin, get_type_hints

import pytest

from faqserve_client._runner.options import RunOptions
from faqserve_client.types import (
    Earlier,
    GroupResult,
    Overall,
    Question,
    Quoted,
    RaceResult,
    RaceSettings,
    Result,
    SessionSettings,
    Standing,
    SuiteResult,
    SuiteSettings,
    TaskSettings,
)


@pytest.fixture(scope="module")
def document(client):
    return client.request("GET", "/openapi.json")


def fields_of(document, schema):
    if "$ref" in schema:
        return fields_of(document, document["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
    return schema["properties"]


def body_of(document, part):
    return fields_of(document, part["content"]["application/json"]["schema"])


def choices(schema):
    return {value for each in schema.get("anyOf", [schema]) for value in each.get("enum", ())}


def literals(hint):
    return set(get_args(hint)) if get_origin(hint) is Literal else set().union(*map(literals, get_args(hint)))


def test_the_settings_are_the_servers(document):
    taken = body_of(document, document["paths"]["/v1/sessions"]["post"]["requestBody"])
    assert {"bank", "model", *SessionSettings.__annotations__} == taken.keys()
    flags = get_type_hints(RunOptions)
    for name in flags.keys() & taken.keys():
        assert literals(flags[name]) == choices(taken[name]), name


def test_every_setting_has_a_flag_or_is_the_runners_to_set():
    by_runner = {
        "baseline",
        "tags",
        "bank_version",
        "max_pending",
        "lease_seconds",
        "baseline_hints",
        "threshold_error",
    }
    by_runner |= {
        "subset",
        "metrics",
        "reference",
        "parent_margins",
        "opening",
        "series",
        "max_call_cost",
        "max_call_tokens",
    }
    assert RunOptions().session_settings.keys() | by_runner == SessionSettings.__annotations__.keys()


def test_the_answers_are_the_servers(document):
    exchange = body_of(document, document["paths"]["/v1/sessions/{id}/ask"]["post"]["responses"]["200"])
    result = fields_of(document, fields_of(document, exchange["session"])["result"])
    for kind, sent in {
        Result: result,
        Quoted: fields_of(document, result["quoted"]),
        GroupResult: fields_of(document, result["groups"]["items"]),
        Earlier: fields_of(document, result["earlier"]["items"]),
        Question: fields_of(document, exchange["questions"]["items"]),
    }.items():
        hints = get_type_hints(kind)
        # The id comes from the session around the result.
        assert hints.keys() - {"session_id"} == sent.keys(), kind
        for name, schema in sent.items():
            assert literals(hints[name]) == choices(schema), name


def test_a_studys_settings_and_results_are_the_servers(document):
    schemas = document["components"]["schemas"]
    for kind, name, apart in [
        (SuiteSettings, "SuiteRequest", {"kind", "model", "tasks", "concurrency"}),
        (RaceSettings, "RaceRequest", {"kind", "bank", "models", "concurrency"}),
        (TaskSettings, "TaskRequest", set()),
        (SuiteResult, "SuiteResult", set()),
        (RaceResult, "Choice", set()),
        (Overall, "Overall", set()),
        (Standing, "Standing", set()),
    ]:
        assert get_type_hints(kind).keys() - {"study_id"} | apart == schemas[name]["properties"].keys(), name


def test_fields_of_a_later_server_are_ignored(client):
    session = client.create_session("sample", "model", budget=2)
    questions = session.ask(2)
    session.tell({question.id: 1 for question in questions})
    sent, later = session.info["result"], {"unheard_of": 1}
    newer = sent | later | {"quoted": sent["quoted"] | later, "groups": [g | later for g in sent["groups"]]}
    assert session.result.groups and Result.from_dict(newer, session.id) == session.result
    assert Question.from_dict(dataclasses.asdict(questions[0]) | later) == questions[0]
