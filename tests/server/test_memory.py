"""No request ends the server, whatever it takes to read."""

import gzip
import json
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from faqserve.api.problems import problem_for
from tests.server.conftest import one_store
from tests.server.samples import assert_problem, history_csv
from tests.servers import Server, wait_until

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on memory")
SMALL = {"history": ("small.csv", history_csv(2, 5))}


def resident_mib(server):
    return psutil.Process(server.process.pid).memory_info().rss >> 20


def readers_of(server):
    return psutil.Process(server.process.pid).children()


@on_linux
def test_a_very_wide_table_under_a_cap_leaves_the_server_as_it_was(tmp_path):
    wide = {"history": ("wide.csv", history_csv(2, 249_998))}
    with Server(tmp_path) as server:
        psutil.Process(server.process.pid).rlimit(psutil.RLIMIT_AS, (3 << 30, 3 << 30))
        before = resident_mib(server)
        answer = server.http.post("/v1/previews/bank", files=wide, timeout=250)
        # Whether it fits is the reader's matter.
        if answer.is_success:
            assert answer.json()["questions"] == 249_998
        else:
            assert_problem(answer, 413, "out_of_memory")
        assert resident_mib(server) < before + 50
        assert server.http.post("/v1/previews/bank", files=SMALL).json()["questions"] == 5


@on_linux
def test_a_table_past_the_readers_memory_gets_a_message_on_every_route(tmp_path):
    # 700 MiB of rows, in under 1 MiB.
    packed = gzip.compress(b"model,question,score\n") + gzip.compress(b"m,q,1\n" * (10 << 20)) * 12
    with Server(tmp_path, "--reader-memory-mb", 512) as server:
        for method, path, field in (
            ("PUT", "banks/big", "history"),
            ("POST", "previews/bank", "history"),
            ("POST", "previews/table", "data"),
        ):
            answer = server.http.request(method, f"/v1/{path}", files={field: ("big.csv.gz", packed)})
            assert_problem(answer, 413, "out_of_memory", "512 MiB", "--reader-memory-mb")
        answer = server.http.post("/v1/analyses/compare", content=b'{"data": [%b[]]}' % (b"[]," * 15_000_000))
        assert_problem(answer, 413, "out_of_memory")
        assert server.http.get("/v1/banks").json()["items"] == []


@pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
def test_uploads_wait_their_turn_and_a_reader_that_aborts_fails_only_its_own(tmp_path):
    with Server(tmp_path, "--readers", 1) as server, ThreadPoolExecutor(4) as pool:
        first = pool.submit(server.http.post, "/v1/previews/bank", files=SMALL)
        [reader] = wait_until(lambda: readers_of(server), 20, "a reader")
        # Until the child has started its own program, stopping it would stop the thread that waits for that.
        wait_until(lambda: "faqserve.service.jobs.child" in reader.cmdline())
        reader.suspend()
        others = [pool.submit(server.http.post, "/v1/previews/bank", files=SMALL) for _ in range(2)]
        for _ in range(20):
            assert server.http.get("/v1/banks").is_success and readers_of(server) == [reader]
        assert not any(upload.done() for upload in others)
        reader.send_signal(signal.SIGKILL)
        assert_problem(first.result(), 413, "out_of_memory", "died", "nothing was changed")
        assert [upload.result().json()["questions"] for upload in others] == [5, 5]


def test_lack_of_memory_in_the_server_itself_is_named():
    answer = problem_for(MemoryError())
    assert (answer.status_code, json.loads(answer.body)["code"]) == (503, "out_of_memory")


@one_store
@pytest.mark.parametrize("announced", [True, False])
def test_a_multipart_content_type_does_not_lift_the_limit_on_json(api, announced):
    body = b'{"bank": "sample", "model": "padded"}' + b" " * (65 << 20)
    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    refused = api.http.post("/v1/sessions", content=body if announced else iter([body]), headers=headers)
    assert_problem(refused, 413, "limit_exceeded", "limit of 64 MiB")


@one_store
def test_json_has_its_limits_wherever_it_comes(api):
    files = {"data": ("t.csv", b"a,b\n1,2\n"), "options": ("options.json", b"{}" + b" " * (65 << 20))}
    assert_problem(api.http.post("/v1/analyses/compare", files=files), 413, "limit_exceeded", "64 MiB")
    many = b'{"bank": "sample", "model": "m", "tags": [%b[]]}' % (b"[]," * 1_500_000)
    assert_problem(api.http.post("/v1/sessions", content=many), 413, "limit_exceeded", "2,000,000 values")
    junk = {f"k{number}": "x" for number in range(100_000)}
    for body in (junk, {"hints": junk}):
        refused = api.http.post("/v1/sessions", json={"bank": "sample", "model": "m", **body})
        assert_problem(refused, 422, "invalid_request", "k0")
        assert "99995 more" not in refused.json()["detail"]
