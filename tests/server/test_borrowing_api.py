"""A bank that borrows, on a server: what it says, what its donor's rows may do, and what it stores."""

from dataclasses import replace

from faqserve.banks.archive import dump_bank
from faqserve.banks.reading import read_bank
from faqserve.service.banks import BankUpload
from faqserve.service.leaderboard import leaderboard
from faqserve.service.sessions import NewSession
from faqserve.service.state import Turn
from faqserve.store import blobs
from faqserve.tables.sources import Upload
from tests.server.samples import fitted, questions_csv, told, upload
from tests.servers import wait_until


def test_public_rows_steer_and_are_credited_and_a_pruned_fit_comes_back_without_its_donor(make_service):
    service = make_service()
    table = read_bank(upload(questions=40).history)
    rows = tuple(replace(row, info={"catalog": "toy"}) for row in table.rows)
    public = replace(table, rows=rows, settings={"catalog": {"source": "a/b", "licence": "MIT"}})
    service.banks.replace("public", BankUpload([Upload("toy.faqbank", dump_bank(public))]))
    service.banks.replace("mine", BankUpload(questions=Upload("q.csv", questions_csv(40))))
    service.banks.append("mine", BankUpload(donor="public"))
    assert fitted(service, "mine")["summary"]["borrowing"]["sentence"].startswith("40 of 40 questions match")
    ranked = leaderboard(service, "public", "weighted")
    assert ranked["items"] == [] and "public history" in ranked["notes"][0]

    def run(**settings):
        session = service.sessions.create(NewSession(bank="mine", model="m", budget=30, seed=0, **settings))[
            "id"
        ]
        asked = [one["id"] for one in service.live.take_turn(session, Turn(ask=30))["questions"]]
        return asked, service.live.take_turn(session, told(dict.fromkeys(asked, 1.0)))["session"]

    asked, session = run(add_to_history=True)
    assert session["result"]["credit"] == "a/b (MIT)"
    assert "a/b (MIT)" in str(service.sessions.get(session["id"])["view"]["facts"])
    wait_until(lambda: service.banks.get("mine")["ready_version"] == 3)
    assert [entry["name"] for entry in leaderboard(service, "mine", "weighted")["items"]] == ["m"]

    service.banks.delete("public")
    borrowing = service.banks.version("mine", 2).id
    with service.database.write() as connection:
        blobs.remove(connection, [borrowing], "arrays")
    service = make_service()
    assert run(bank_version=2)[0] == asked
