import json

import pytest

from faqserve_client import JobError
from tests.server.conftest import one_store
from tests.server.samples import assert_problem, welch_table

pytestmark = one_store


def test_a_file_and_json_give_the_same_analysis(api):
    header, *lines = (line.split(",") for line in welch_table().decode().splitlines())
    columns = {name: [line[position] for line in lines] for position, name in enumerate(header)}
    options = {"level": 0.9}
    uploaded = api.http.post(
        "/v1/analyses/compare",
        files={"data": ("scores.csv", welch_table())},
        data={"options": json.dumps(options)},
    )
    inline = api.http.post("/v1/analyses/compare", json={"data": columns, "options": options})
    assert (uploaded.status_code, inline.status_code) == (202, 202)
    with api.client() as client:
        first, second = (client.wait_for_job(response.json()["id"]) for response in (uploaded, inline))
        assert first["result"] == second["result"] and first["result"]["level"] == 0.9
        assert first["id"] in [job["id"] for job in client.items("/v1/jobs", kind="compare", limit=1)]
    report = api.http.get(f"/v1/jobs/{first['id']}/report")
    assert "<svg" in report.text and "default-src 'none'" in report.headers["content-security-policy"]


def test_options_are_checked_in_the_request_and_the_table_in_the_job(api):
    kinds = {kind["kind"]: kind["options"] for kind in api.http.get("/v1/analyses").json()["items"]}
    assert set(kinds) == {"compare", "factorial", "error-budget", "dependence"}
    assert "level" in kinds["compare"]["properties"]
    rows = [{"system": "a", "score": "high"}]
    assert_problem(api.http.post("/v1/analyses/guess", json={"data": rows}), 404, "not_found", "compare")
    wrong = api.http.post("/v1/analyses/compare", json={"data": rows, "options": {"level": 95}})
    assert_problem(wrong, 422, "invalid_settings", "level")
    ragged = api.http.post("/v1/analyses/compare", json={"data": {"a": [1], "b": []}})
    assert_problem(ragged, 422, "invalid_input", "length")
    job = api.http.post("/v1/analyses/compare", json={"data": rows}).json()
    with api.client() as client, pytest.raises(JobError, match="data"):
        client.wait_for_job(job["id"])
