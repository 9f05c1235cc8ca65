import json
import socket
import sqlite3
from collections import defaultdict
from contextlib import ExitStack, closing

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from faqserve.api.guard import RateLimiter
from faqserve.api.problems import Refusal
from faqserve.api.routing import Routes
from faqserve.service.access import create_token
from faqserve.store.schema import open_database
from faqserve_client import InvalidRequestError
from tests.server.conftest import one_store
from tests.server.samples import add_sample_bank, assert_problem, history_csv
from tests.servers import Server, run_command, wait_until


@one_store
@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Host": "other.example"}, "foreign_host"),
        ({"Host": "127.0.0.1.other.example", "Origin": "http://127.0.0.1.other.example"}, "foreign_host"),
        ({"Origin": "http://other.example"}, "foreign_origin"),
        ({"Origin": "http://127.0.0.1:1"}, "foreign_origin"),
        ({"Origin": "null"}, "foreign_origin"),
    ],
)
def test_other_sites_are_refused_on_loopback(api, headers, code):
    assert_problem(api.http.get("/v1/banks", headers=headers), 403, code)


@one_store
def test_the_user_who_started_the_server_needs_no_token(api):
    for headers in ({"Origin": api.url}, {"Host": f"localhost:{api.port}"}, {"Host": "[::1]:80"}):
        assert api.http.get("/v1/access", headers=headers).json() == {
            "required": False,
            "name": None,
            "role": "admin",
        }


def test_a_public_address_needs_tokens(tmp_path):
    refused = run_command("serve", "--data", tmp_path, "--port", 0, env={"FAQSERVE_HOST": "0.0.0.0"})
    assert refused.returncode == 2 and "--no-auth" in refused.stderr


@one_store
def test_every_route_declares_its_role(api):
    paths = api.http.get("/openapi.json").json()["paths"]
    by_role = defaultdict(set)
    for path, methods in paths.items():
        for method, operation in methods.items():
            by_role[operation["x-role"]].add(operation["operationId"])
            assert method == "get" or operation["x-role"] != "read", path
    assert by_role.keys() == {"anyone", "read", "evaluate", "admin"}
    assert by_role["anyone"] == {"get_access", "sign_in", "sign_out", "check_health", "check_readiness"}
    assert by_role["admin"] == {
        "replace_bank",
        "append_history",
        "roll_back_bank",
        "pull_entry",
        "retire_questions",
        "restore_questions",
        "delete_bank",
        "delete_session",
        "delete_study",
        "delete_job",
        "prune_series",
        "read_items",
    }
    with pytest.raises(TypeError, match="role"):
        Routes("new").post("/forgotten")


def test_each_role_reaches_its_routes_and_only_an_admin_cancels_a_fit(tmp_path):
    roles = ["read", "evaluate", "admin"]
    server = Server(tmp_path, "--job-workers", 0)
    with closing(open_database(server.database)) as database:
        tokens = {role: create_token(database, role, role) for role in roles}
    with server, server.client(token=tokens["admin"]) as admin:

        def send(role, method, path):
            return server.http.request(method, path, headers={"Authorization": f"Bearer {tokens[role]}"})

        for path, methods in server.http.get("/openapi.json").json()["paths"].items():
            for method, operation in methods.items():
                needed = operation.get("x-role", "anyone")
                refused = [role for role in roles if send(role, method, path).status_code == 403]
                assert refused == ([] if needed == "anyone" else roles[: roles.index(needed)]), path
                assert (server.http.request(method, path).status_code == 401) == (needed != "anyone"), path

        fit = admin.add_bank("guarded", ("history.csv", history_csv()), wait=False)["job"]
        backtest = send("evaluate", "POST", "/v1/banks/guarded/backtest").json()["id"]
        assert_problem(send("evaluate", "POST", f"/v1/jobs/{fit}/cancel"), 403, "forbidden", "fit", "admin")
        assert admin.bank("guarded")["status"] == "fitting"
        assert send("evaluate", "POST", f"/v1/jobs/{backtest}/cancel").json()["status"] == "cancelled"
        assert send("admin", "POST", f"/v1/jobs/{fit}/cancel").json()["status"] == "cancelled"


def test_tokens_roles_and_the_cookie(tmp_path):
    with Server(tmp_path, "--allowed-host", "evals.example") as server:
        where = ("--database", server.database)
        tokens = {"read": run_command("token", "create", "read", "--role", "read", *where).stdout.strip()}
        with closing(open_database(server.database)) as database:
            tokens |= {role: create_token(database, role, role) for role in ("evaluate", "admin")}
        # A server notices its first token within a second.
        wait_until(lambda: server.http.get("/v1/access").json()["required"], 10)

        def status(role, method, path):
            headers = {"Authorization": f"Bearer {tokens.get(role, role)}"} if role else {}
            return server.http.request(method, path, headers=headers).status_code

        # A 404 means that the request got past the guard.
        routes = [("GET", "/v1/jobs/x"), ("POST", "/v1/sessions/x/stop"), ("POST", "/v1/banks/x/history")]
        routes += [("DELETE", "/v1/sessions/x")]
        assert {role: [status(role, *route) for route in routes] for role in (None, "wrong", *tokens)} == {
            None: [401, 401, 401, 401],
            "wrong": [401, 401, 401, 401],
            "read": [404, 403, 403, 403],
            "evaluate": [404, 404, 403, 403],
            "admin": [404, 404, 404, 404],
        }
        assert [status(None, "GET", path) for path in ("/readyz", "/docs", "/metrics")] == [200, 200, 401]
        for host, expected in (("evals.example:443", 200), ("other.example", 403)):
            assert server.http.get("/healthz", headers={"Host": host}).status_code == expected

        assert_problem(server.http.post("/v1/access", json={"token": "wrong"}), 401, "unauthorized")
        cookie = server.http.post("/v1/access", json={"token": tokens["read"]}).headers["set-cookie"]
        assert "HttpOnly" in cookie and "SameSite=strict" in cookie
        assert (
            server.http.get("/v1/access").json()["role"] == "read" and status(None, "GET", "/v1/banks") == 200
        )
        assert run_command("token", "revoke", "read", *where).returncode == 0
        wait_until(lambda: status(None, "GET", "/v1/banks") == 401, 10)
        assert "faqserve_token" in server.http.delete("/v1/access").headers["set-cookie"]
        assert not server.http.cookies

    stored = "\n".join(sqlite3.connect(tmp_path / "faqserve.db").iterdump()) + server.log.read_text()
    assert not any(token in stored for token in tokens.values())


def test_each_caller_has_its_own_rate():
    limiter = RateLimiter(1)
    with pytest.raises(Refusal):
        for _ in range(100):
            limiter.check("eager")
    limiter.check("calm")


def test_limits_and_a_shutdown_with_streams_open(tmp_path):
    options = ("--max-upload-mb", 1, "--max-streams", 2, "--rate-limit", 40)
    with Server(tmp_path, *options) as server, server.client() as client, ExitStack() as streams:
        add_sample_bank(client)
        session = client.create_session("sample", "watched")
        events = f"/v1/sessions/{session.id}/events"

        with socket.create_connection(("127.0.0.1", server.port), 30) as announcing:
            announcing.sendall(
                b"PUT /v1/banks/big HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2000000\r\n\r\n"
            )
            assert announcing.recv(100).startswith(b"HTTP/1.1 413")
        with pytest.raises(InvalidRequestError, match="1 MiB"):
            client.add_bank("big", ("big.csv", b"0" * 30_000_000))
        unannounced = server.http.post("/v1/sessions", content=iter([b" " * 600_000] * 2))
        assert_problem(unannounced, 413, "limit_exceeded", "1 MiB")

        readers = [streams.enter_context(server.http.stream("GET", events)) for _ in range(2)]
        assert_problem(server.http.get(events), 429, "too_many_streams")
        readers.pop().close()
        wait_until(lambda: "faqserve_open_streams 1.0" in server.http.get("/metrics").text, 10)

        # The remaining reader takes nothing, and the session goes on regardless.
        assert len(session.tell({question.id: 1 for question in session.ask(5)}, ask=5)) == 5
        refused = next(r for r in (server.http.get("/healthz") for _ in range(5000)) if r.status_code != 200)
        assert_problem(refused, 429, "rate_limited")
        assert refused.headers["retry-after"] == "1"

        assert server.stop() == 0
        assert b'"labels":0' in b"".join(_whatever_came(readers[0]))
    lines = [json.loads(line) for line in server.log.read_text().splitlines()]
    assert {"method": "POST", "path": "/v1/sessions", "status": 201}.items() <= next(
        line for line in lines if line.get("status") == 201
    ).items()
    assert not [line for line in lines if line["level"] == "error"]


def _whatever_came(response):
    try:
        yield from response.iter_raw()
    except httpx.RemoteProtocolError:
        return


@one_store
def test_metrics_name_routes_not_ids(api):
    api.http.get("/v1/sessions/abc")
    families = text_string_to_metric_families(api.http.get("/metrics").text)
    samples = {
        (sample.name, *sorted(sample.labels.values())): sample.value for f in families for sample in f.samples
    }
    assert samples["faqserve_requests_total", "/v1/sessions/{id}", "404", "GET"] >= 1
    assert samples["faqserve_database_up",] == 1 and samples["faqserve_jobs", "finished"] >= 1


@one_store
def test_the_docs_come_from_this_server_alone(api):
    page = api.http.get("/docs")
    assert "//" not in page.text and "default-src 'self'" in page.headers["content-security-policy"]
    assert "SwaggerUIBundle" in api.http.get("/docs/vendor/swagger-ui-bundle.js").text
    assert_problem(api.http.get("/v1/nothing"), 404, "not_found")
    assert_problem(api.http.patch("/v1/sessions"), 405, "method_not_allowed")
