import asyncio
import json
import subprocess
import sys

import httpx
import pytest

from faqserve_client import AsyncClient, Client, InputError, UnreachableError
from faqserve_client._http.transport import API_HEADER, API_VERSION
from tests.servers import free_port, run_command


def test_a_lost_reply_never_draws_a_second_batch(client):
    replies = []

    class Lossy(httpx.HTTPTransport):
        def handle_request(self, request):
            reply = super().handle_request(request)
            if request.url.path.endswith("/ask"):
                replies.append(reply)
                if len(replies) < 3:
                    reply.close()
                    raise httpx.ReadError("the reply was lost")
            return reply

    with Client(client.url, transport=Lossy()) as lossy:
        session = lossy.create_session("sample", "model")
        assert len(session.ask(4)) == 4 and len(replies) == 3
        assert len(session.draws()) == 4


def test_both_clients_send_through_a_given_transport():
    version = {API_HEADER: str(API_VERSION)}
    echo = httpx.MockTransport(
        lambda request: httpx.Response(200, headers=version, json=request.headers["authorization"])
    )
    where = {"url": f"http://127.0.0.1:{free_port()}", "token": "sesame", "transport": echo}
    assert Client(**where).request("GET", "/v1/banks") == "Bearer sesame"
    assert asyncio.run(AsyncClient(**where).request("GET", "/v1/banks")) == "Bearer sesame"


def test_an_interrupt_keeps_the_scores_and_frees_the_rest(client):
    session, calls = client.create_session("sample", "model"), []

    def score(question):
        calls.append(question)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return 1

    with pytest.raises(KeyboardInterrupt) as interrupt:
        client.evaluate(session_id=session.id, score=score, progress=False)
    assert session.id in interrupt.value.__notes__[0]
    assert session.ask(1) == calls[-1:] and session.result.scored == 3


def test_a_different_second_score_is_warned_of(client):
    session = client.create_session("sample", "model")
    [question] = session.ask()
    session.tell({question.id: 1})
    with pytest.warns(UserWarning, match=question.id) as warned:
        session.tell({question.id: 0})
    assert warned.pop(UserWarning).filename == __file__


def test_the_async_client_awaits_scores_and_follows_events(client):
    async def score(question):
        await asyncio.sleep(0)
        return int(question.data["answer"]) % 2

    async def run():
        async with AsyncClient(client.url) as connected:
            session = await connected.create_session("sample", "model", budget=12)
            running = asyncio.create_task(
                connected.evaluate(session_id=session.id, score=score, progress=False)
            )
            return [result async for result in session.events()], await running, await session.draws()

    events, result, draws = asyncio.run(run())
    # One event at the start, one for the first question that went out, and one for each score.
    assert events[-1] == result and len(events) == 14 == len(draws) + 2


def test_the_async_session_does_what_the_plain_one_does(client):
    async def run():
        async with AsyncClient(client.url) as connected:
            session = await connected.create_session("sample", "model")
            async with session.keep_leases():
                first, second = await session.ask(2)
                await session.tell({first.id: 1})
                await session.renew()
                await session.refresh()
            assert session.held == [second.id]
            return session.id, await session.stop(), await session.groups(), await session.draws()

    id, *answers = asyncio.run(run())
    plain = client.session(id)
    assert answers == [plain.result, plain.groups(), plain.draws()] and plain.result.scored == 1


def test_a_wrong_address_is_named():
    url = f"http://127.0.0.1:{free_port()}"
    with Client(url, retry_seconds=0.1) as client, pytest.raises(UnreachableError, match=url):
        client.bank("sample")
    with pytest.raises(InputError, match="http://"):
        Client("127.0.0.1:8000")


def test_the_command_lists_and_stops_sessions(client):
    def command(*arguments):
        return run_command("session", *arguments, "--url", client.url, module="faqserve_client.cli")

    session = client.create_session("sample", "esc\x1b[31m", tags=["command"])
    assert "esc\\x1b[31m" in command("list", "--tag", "command").stdout
    assert json.loads(command("stop", session.id, "--json").stdout)["result"]["stop_reason"] == "stopped"
    assert "stopped by hand" in command("watch", session.id).stdout
    assert command("show", "nope").returncode == 2


def test_the_client_imports_no_harness_no_numpy_and_not_the_server():
    code = "import sys, faqserve_client.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "lm_eval", "inspect_ai", "torch", "faqserve"} & set(loaded.split())
