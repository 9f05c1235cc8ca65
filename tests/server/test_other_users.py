"""By default only the user who started a server gets in, or can read its data. The second user is real."""

import re
import socket
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from faqserve.api import peers
from faqserve.cli.database import connect
from faqserve.service.access import create_token, revoke_token
from faqserve.store.backup import back_up
from faqserve.store.schema import open_database
from tests.server.conftest import one_store
from tests.server.quick_server import QuickServer
from tests.server.samples import add_sample_bank, assert_problem
from tests.servers import as_another_user, environment, free_port, status_for_another_user, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's table of sockets")


@one_store
def test_another_user_reaches_no_data_whatever_the_request_claims(api):
    with api.client() as client:
        session = client.create_session("sample", "private").id
    for path in ("/v1/banks/sample/questions", f"/v1/sessions/{session}/events", "/metrics"):
        assert status_for_another_user(api.url + path) == 401, path
    for header in (
        "Accept: */*",
        "Authorization: Bearer x",
        "Cookie: faqserve_token=x",
        "X-Forwarded-For: ::1",
    ):
        assert status_for_another_user(f"{api.url}/v1/banks/sample", "-X", "DELETE", "-H", header) == 401
    assert status_for_another_user(f"{api.url}/v1/access", "-d", '{"token": "x"}') == 401
    assert status_for_another_user(f"{api.url}/readyz") == 200
    assert api.http.get("/v1/banks/sample").status_code == 200


@one_store
def test_a_proxy_of_the_same_user_does_not_let_its_callers_in(api):
    for header in ("X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP", "Via"):
        relayed = api.http.get("/v1/banks", headers={header: "127.0.0.1"})
        assert_problem(relayed, 401, "unauthorized", "only the user who started it")


@one_store
@pytest.mark.skipif(not Path("/usr/sbin/nginx").exists(), reason="needs nginx")
def test_nor_does_nginx_with_a_bare_proxy_pass(api, tmp_path):
    port, kinds = free_port(), ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (config := tmp_path / "nginx.conf").write_text(
        "daemon off; master_process off; pid pid; events {} http { access_log off;"
        + "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        + f"server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {api.url}; }} }} }}"
    )
    with subprocess.Popen(["/usr/sbin/nginx", "-p", tmp_path, "-c", config, "-e", "stderr"]) as nginx:
        try:
            status = wait_until(lambda: status_for_another_user(f"http://127.0.0.1:{port}/v1/banks"))
            assert status == 401
        finally:
            nginx.terminate()


def test_no_auth_lets_another_user_in(tmp_path):
    with QuickServer(tmp_path, "--no-auth") as server:
        assert status_for_another_user(f"{server.url}/v1/banks") == 200


def test_the_demo_lets_in_only_its_user():
    command = [sys.executable, "-m", "faqserve", "demo", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment()) as demo:
        try:
            url = next(found[1] for line in demo.stderr if (found := re.search(r"(http\S+)/#", line)))
            assert (
                subprocess.run(["curl", "-fsI", "-XGET", "--noproxy", "*", f"{url}/v1/banks"]).returncode == 0
            )
            assert status_for_another_user(f"{url}/v1/banks") == 401
        finally:
            demo.terminate()


@pytest.mark.parametrize("find", [peers.user_in_proc, peers.user_among_processes])
def test_a_socket_is_its_users_only_while_it_is_open(find):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()) as caller:
            ends = caller.getsockname(), caller.getpeername()
            assert find(*ends) == peers.THIS_USER
        # Linux now lists it as root's.
        assert find(*ends) is None


def test_a_cookie_is_no_use_to_another_user_and_a_stream_ends_with_its_token(tmp_path):
    server = QuickServer(tmp_path)
    with closing(open_database(server.database)) as database, server:
        tokens = {name: create_token(database, name, "admin") for name in ("staying", "leaving")}
        with server.client(token=tokens["staying"]) as client:
            add_sample_bank(client)
            runs = {
                "sessions": client.create_session("sample", "m"),
                "studies": client.create_suite(["sample"], "m"),
            }
        cookie = server.http.post("/v1/access", json={"token": tokens["leaving"]}).cookies["faqserve_token"]
        with (
            server.http.stream("GET", f"/v1/sessions/{runs['sessions'].id}/events") as first,
            server.http.stream("GET", f"/v1/studies/{runs['studies'].id}/events") as second,
        ):
            assert (first.status_code, second.status_code) == (200, 200) and tokens["leaving"] not in cookie
            for header, status in (
                (f"Cookie: faqserve_token={cookie}", 401),
                (f"Authorization: Bearer {cookie}", 401),
                (f"Authorization: Bearer {tokens['leaving']}", 200),
            ):
                assert status_for_another_user(f"{server.url}/v1/banks", "-H", header) == status
            revoke_token(database, "leaving")
            for stream in (first, second):
                assert not any(line.startswith(": ping") for line in stream.iter_lines())


@pytest.mark.parametrize("place", ["a new folder", "an open folder", "beside other files", "an open file"])
def test_another_user_can_read_no_database_or_backup(place):
    with tempfile.TemporaryDirectory() as name:
        (top := Path(name)).chmod(0o755)
        data = top / "data"
        if place != "a new folder":
            data.mkdir()
            data.chmod(0o755)
        if place in ("beside other files", "an open file"):
            (data / "notes.txt").touch()
        if place == "an open file":
            open_database(f"sqlite:///{data / 'faqserve.db'}").close()
            (data / "faqserve.db").chmod(0o644)
        with closing(connect(None, data)) as database:
            back_up(database, top / "backup.db")
            assert (data / "faqserve.db-wal").exists()
            found = as_another_user("find", top, "-type", "f", "-readable", "-printf", "%f ")
        shared = place in ("beside other files", "an open file")
        assert found.stdout.split() == ["notes.txt"] * shared
        assert data.stat().st_mode & 0o077 == (0o055 if shared else 0)
