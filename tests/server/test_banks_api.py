import json

import pytest

from faqserve.banks.reading import read_bank
from faqserve.banks.scales import parse_scale
from faqserve.tables.sources import Upload
from tests.server.conftest import one_store
from tests.server.samples import QUESTIONS, assert_problem, history_csv
from tests.servers import run_command


def test_a_bank_keeps_its_scale_and_settings_and_can_be_deleted(api):
    files = [("history", ("a.csv", b"model,007,7\na,10,4\n")), ("history", ("b.csv", b"model,007,7\nb,1,\n"))]
    fields = {"scale": "1,10", "settings": json.dumps({"task": "judge", "few_shot": 5})}
    made = api.http.put("/v1/banks/judged", files=files, data=fields)
    assert made.status_code == 202
    assert [made.json()[name] for name in ("version", "status", "models", "questions")] == [
        1,
        "fitting",
        2,
        2,
    ]
    with api.client() as client:
        bank = client.wait_for_bank("judged")
        assert (bank["scale"], bank["settings"]) == ([1, 10], {"task": "judge", "few_shot": 5})
        assert client.wait_for_job(bank["job"])["result"] == bank["summary"]
        rows = [(row["mean"], row["complete"]) for row in client.items("/v1/banks/judged/rows")]
        assert rows == [(pytest.approx(7), True), (1, False)]
        result = client.evaluate("judged", "new", lambda question: 8, progress=False)
        assert result.estimate == pytest.approx(8)
        again = client.add_bank("judged", files[0][1], settings={"few_shot": 0})
        assert again["version"] == 1 and "few_shot" in again["warnings"][0]
    assert api.http.delete("/v1/banks/judged").status_code == 204
    for path in ("banks/judged", f"sessions/{result.session_id}", f"jobs/{bank['job']}"):
        assert api.http.get(f"/v1/{path}").status_code == 404


@one_store
def test_a_fit_for_the_published_method_is_kept_by_later_versions(api):
    first, second = (("history.csv", history_csv(2, 12, first)) for first in (0, 2))
    with api.client() as client:
        assert client.add_bank("published", first, paper=True)["summary"]["paper"]
        later = [
            client.add_bank("published", second, replace=replace, wait=False) for replace in (False, True)
        ]
        later.append(client.add_bank("published", second, paper=False, wait=False))
        assert [(bank["version"], bank["paper"]) for bank in later] == [(2, True), (3, True), (4, False)]
        assert client.request("GET", f"/v1/jobs/{later[0]['job']}")["options"]["paper"]
        client.request("DELETE", "/v1/banks/published")


@one_store
def test_no_part_of_a_form_is_silently_dropped(api):
    history, questions = ("h.csv", history_csv()), ("q.csv", b"question\nq0\n")
    for files, word in (
        ([("histroy", history), ("questions", questions)], "histroy"),
        ([("history", history), ("questions", questions), ("questions", questions)], "more than once"),
    ):
        assert_problem(api.http.put("/v1/banks/sample", files=files), 422, "invalid_request", word)
    misspelt = api.http.post("/v1/analyses/compare", files={"data": history}, data={"option": "{}"})
    assert_problem(misspelt, 422, "invalid_request", "'option'")


@pytest.mark.parametrize("text", ["-1,10", "[-1, 10]", "-1:10", "-1-10", "-1..10", "-1.0 to 1e1"])
def test_spellings_of_a_scale(text):
    assert parse_scale(text) == (-1, 10)


def test_questions_and_exports(api):
    with api.client() as client:
        assert [bank["name"] for bank in client.items("/v1/banks", search="ampl", status="ready")] == [
            "sample"
        ]
        hardest = list(client.items("/v1/banks/sample/questions", order="hardest", limit=50))
        scores = [question["typical_score"] for question in hardest]
        assert len(hardest) == QUESTIONS and scores == sorted(scores) and scores[0] < 0.5 < scores[-1]
        found = client.items("/v1/banks/sample/questions", group="odd", search="IS 11")
        assert [question["id"] for question in found] == ["q11", "q111", "q113", "q115", "q117", "q119"]
        original = read_bank(Upload("history.csv", history_csv()))
        for format in ("faqbank", "csv", "parquet"):
            copy = read_bank(Upload("copy", client.download("/v1/banks/sample/export", format=format)))
            assert copy.cells.values.tolist() == original.cells.values.tolist()


@one_store
@pytest.mark.parametrize(
    ("content", "fields", "code", "words"),
    [
        (b"model,q0,q1\nx,1,1.5\n", {}, "invalid_table", ["bad.csv", "line 2", "q1"]),
        (b"model,q0,q1\nx,1,1\nx,0,0\n", {}, "invalid_table", ["bad.csv", "'x'"]),
        (b"model,q0,q0\nx,1,0\n", {}, "invalid_table", ["bad.csv", "q0"]),
        (b"model,q0,q1\nm0,0.5,0.5\n", {}, "invalid_table", ["m0"]),
        (b"", {}, "invalid_table", ["bad.csv"]),
        (b"model,q0\nx,1\n", {"scale": "ten"}, "invalid_settings", ["scale"]),
        (b"model,q0\nx,1\n", {"settings": "[1]"}, "invalid_json", ["settings"]),
    ],
)
def test_a_bad_upload_changes_nothing(api, content, fields, code, words):
    refused = api.http.post("/v1/banks/sample/history", files={"history": ("bad.csv", content)}, data=fields)
    assert_problem(refused, 422, code, *words)
    assert api.http.get("/v1/banks/sample").json()["version"] == 1


@one_store
def test_names_of_banks_are_checked(api):
    files = {"history": ("history.csv", history_csv())}
    assert_problem(api.http.put("/v1/banks/Upper", files=files), 422, "invalid_input", "Upper")
    assert_problem(api.http.post("/v1/banks/missing/history", files=files), 404, "unknown_bank", "missing")
    assert_problem(
        api.http.put("/v1/banks/cold", files=files, data={"donor": "nope"}), 404, "unknown_bank", "nope"
    )
    assert_problem(api.http.put("/v1/banks/empty"), 422, "invalid_input", "at least one file")
    # A path in the place of a file is never opened.
    assert_problem(
        api.http.put("/v1/banks/path", data={"history": __file__}), 422, "invalid_request", "history"
    )


@one_store
def test_previews_store_nothing(api):
    files = [("history", (f"{n}.csv", f"model,q0,q1\nx{n},1,0\n".encode())) for n in range(1100)]
    bank = api.http.post("/v1/previews/bank?append_to=sample", files=files).json()
    assert len(bank["models"]) == 1108 and api.http.get("/v1/banks/sample").json()["models"] == 8
    table = api.http.post("/v1/previews/table", files={"data": ("t.csv", b"a;b\nx;1\ny;2\n")}).json()
    assert (table["columns"], table["rows"], table["total"]) == (["a", "b"], [["x", "1"], ["y", "2"]], 2)


@one_store
def test_columns_can_be_named_in_every_way_to_upload(api, tmp_path):
    table = b"who,what,how,seconds\na,x,1,3\na,y,0,4\nb,x,1,5\nb,y,1,6\n"
    columns = {"model_column": "who", "question_column": "what", "score_column": "how"}
    preview = api.http.post("/v1/previews/bank", files={"history": ("t.csv", table)}, data=columns).json()
    assert {model["name"]: model["mean"] for model in preview["models"]} == {"a": 0.5, "b": 1}
    (tmp_path / "more.csv").write_bytes(table.replace(b"a,", b"c,").replace(b"b,", b"d,"))
    flags = [f"--{name.replace('_', '-')}={column}" for name, column in columns.items()]
    with api.client() as client:
        client.add_bank("named", ("t.csv", table), replace=True, wait=False, **columns)
        added = run_command(
            "bank", "add", "named", tmp_path / "more.csv", *flags, "--no-wait", "--url", api.url
        )
        assert added.returncode == 0, added.stderr
        assert [row["mean"] for row in client.items("/v1/banks/named/rows")] == [0.5, 1, 0.5, 1]
