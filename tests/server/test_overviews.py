"""Searches, rollbacks, models by tasks and a suite's references, on both stores."""

import pytest

from faqserve.service.idempotency import NO_KEY
from faqserve.service.new_studies import NewSuite
from faqserve.service.references import references
from faqserve.service.rollbacks import roll_back
from faqserve.service.scoreboard import scoreboard
from faqserve.service.sessions import NewSession
from faqserve.service.state import Turn
from faqserve.service.uploads import BankUpload
from faqserve.store.sessions import SessionFilter
from faqserve.tables.sources import Upload
from tests.server.conftest import one_store
from tests.server.samples import assert_problem, fitted, history_csv, told, upload


def add(service, name, table, **options):
    service.banks.replace(name, BankUpload([Upload("history.csv", table)], **options))
    return fitted(service, name)


def test_a_search_folds_case_and_accents_and_pages(service, monkeypatch):
    monkeypatch.setattr("faqserve.store.searching._ROWS_PER_READ", 2)
    add(service, "tiny", b"model,a,b\nm,1,0\n")
    for model, baseline, tags in (
        ("Élan", None, ["Größe-7B"]),
        ("other", None, []),
        ("100%_sure", None, []),
        ("new", "ÉLAN  2", ["nightly"]),
        ("third", None, []),
    ):
        service.sessions.create(NewSession(bank="tiny", model=model, baseline=baseline, tags=tags))
    service.studies.create(NewSuite(kind="suite", model="élan 3", tasks={"one": {"bank": "tiny"}}))

    def found(cursor=None, limit=10, **wanted):
        page = service.sessions.search(SessionFilter(**wanted), cursor, limit)
        return [one["model"] for one in page["items"]] + (
            found(page["next"], 1, **wanted) if page["next"] else []
        )

    assert found(search="elan ", limit=1) == ["élan 3", "new", "Élan"]
    assert found(search="élan 2") == ["new"] and found(search="%_") == ["100%_sure"]
    assert found(search="élan", members=False) == ["new", "Élan"]
    assert found(tag_search="GRÖSSE") == ["Élan"] and found(tags=["night"]) == []
    assert [len(service.studies.search(None, None, None, 5, part)["items"]) for part in ("ELAN", "x")] == [
        1,
        0,
    ]


def test_a_rollback_copies_a_version_with_its_donor(service):
    service.banks.replace("donor", upload())
    first = add(service, "bank", history_csv(models=2, first=30), donor="donor")
    add(service, "bank", history_csv(models=3, first=40))
    made = roll_back(service, "bank", first["version"], NO_KEY)
    assert (made["version"], made["donor"], made["removed"]["models"]) == (3, "donor", 3)
    assert service.banks.version("bank").digest == service.banks.version("bank", 1).digest
    assert fitted(service, "bank")["status"] == "ready"


def test_the_most_precise_result_stands_for_a_model(service):
    header = ",".join(f"q{n}" for n in range(40))
    add(service, "tiny", f"model,{header}\nfull,{','.join('1000' * 10)}\n".encode())
    ids = []
    for model, count, ends in (("full", 30, True), ("new", 38, True), ("new", 30, True), ("new", 31, False)):
        ids.append(id := service.sessions.create(NewSession(bank="tiny", model=model))["id"])
        asked = service.live.take_turn(id, Turn(ask=count))["questions"]
        service.live.take_turn(id, told({one["id"]: int(one["id"][1:]) % 2 for one in asked}, stop=ends))
    shown = {model["name"]: model["scores"]["tiny"] for model in scoreboard(service)["items"]}
    assert (shown["full"]["low"], shown["full"]["high"], shown["full"]["results"]) == (0.25, 0.25, 2)
    assert (shown["new"]["session"], shown["new"]["results"]) == (ids[1], 3)


def test_a_reference_is_scored_as_the_suite_is(service):
    add(service, "right", b"model,a,b,c,d\nwhole,1,0,1,1\nholed,1,1,,0\n")
    add(service, "harm", b"model,a,b\nwhole,2,6\n", scale=(1, 11))
    tasks = {
        "part": {"bank": "right", "subset": ["a", "b"], "weight": 3},
        "all": {"bank": "right"},
        "harm": {"bank": "harm", "lower_is_better": True},
    }
    id = service.studies.create(NewSuite(kind="suite", model="new", tasks=tasks))["id"]
    whole, holed = (references(service, id, name)["reference"] for name in ("whole", "holed"))
    assert whole["tasks"] == pytest.approx({"part": 0.5, "all": 0.75, "harm": 4})
    assert whole["overall"] == pytest.approx((3 * 0.5 + 0.75 + 0.7) / 5)
    assert (holed["tasks"], holed["overall"]) == ({"part": 1}, None)


@one_store
def test_what_these_routes_refuse(api):
    get = api.http.get
    assert_problem(get("/v1/scores", params={"bank": "none"}), 404, "unknown_bank")
    assert_problem(get("/v1/scores/export?bank=sample&sort=none"), 422, "invalid_settings", "'none'")
    assert_problem(api.http.post("/v1/banks/sample/rollback", json={"version": 999}), 404, "unknown_bank")
    assert_problem(get("/v1/banks/sample/plan"), 422, "invalid_settings", "a width, a budget or both")
    assert_problem(get("/v1/banks/sample/plan?budget=0"), 422, "invalid_settings", "budget")
    assert_problem(get("/v1/banks/sample/plan?width=0.1&paired=1&sampled=1"), 422, "invalid_settings", "pair")
