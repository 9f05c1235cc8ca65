"""A download that goes wrong gets a message, and leaves nothing unchecked in the cache."""

import os
import socket
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import faqserve
from faqserve.errors import OfflineError, PullError, SettingsError
from tests.catalog.conftest import AGENTS, ARC, cached_in
from tests.servers import offline

FAULTS = {
    "cut off": (lambda own: (200, {"Content-Length": len(own)}, own[:9]), "was cut off after 9 of"),
    "cut off, with no length": (lambda own: (200, {}, own[:9]), "was cut off after 9 of"),
    "changed": (lambda own: (200, {}, own.replace(b"second", b"other!")), "its SHA-256 is not the pinned"),
    "longer": (lambda own: (200, {"Content-Length": len(own) + 1}, own + b"."), "has changed: it has"),
    "longer, with no length": (lambda own: (200, {}, own * 2), "has more than the pinned"),
    "missing": (lambda own: (404, {}, b""), r"is missing \(HTTP 404\)"),
    "refused": (lambda own: (403, {}, b""), r"was not served \(HTTP 403\)"),
    "redirected": (lambda own: (302, {"Location": "/elsewhere"}, b""), "follows no redirect"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_file_is_named_and_not_kept_and_the_next_pull_needs_only_that(mirror, cache, fault):
    answer, message = FAULTS[fault]
    mirror.answer = lambda path, own: answer(own) if "models" in path else None
    with pytest.raises(PullError, match=rf"arc_challenge_models\.jbl .*{message}") as caught:
        faqserve.pull(ARC)
    assert caught.value.code == "pull_failed" and cached_in(cache) == ["arc_challenge.jbl"]
    mirror.answer = None
    assert len(faqserve.pull(ARC).rows) == 3
    assert [path.rpartition("_")[2] for path in mirror.asked] == ["challenge.jbl", "models.jbl", "models.jbl"]


def test_a_pull_says_what_it_fetches_and_then_needs_no_network(mirror, monkeypatch):
    steps = []
    first = faqserve.pull(AGENTS, lambda share, step: steps.append((share, step)))
    assert [share for share, _ in steps] == sorted(share for share, _ in steps)
    assert any("downloading" in step and "agent-psychometrics (0.1 MB, MIT)" in step for _, step in steps)
    monkeypatch.setenv("FAQSERVE_MIRROR", offline()["FAQSERVE_MIRROR"])
    assert (faqserve.pull(AGENTS).cells.values == first.cells.values).all()


@pytest.mark.parametrize("damage", [lambda own: own[:-1], lambda own: own.replace(b": 1", b": 0")])
def test_a_damaged_cache_is_never_read(mirror, cache, monkeypatch, damage):
    faqserve.pull(AGENTS)
    [file] = cache.rglob("*.jsonl")
    file.write_bytes(damage(whole := file.read_bytes()))
    with monkeypatch.context() as patch, pytest.raises(OfflineError):
        patch.setenv("FAQSERVE_MIRROR", offline()["FAQSERVE_MIRROR"])
        faqserve.pull(AGENTS)
    faqserve.pull(AGENTS)
    assert file.read_bytes() == whole and len(mirror.asked) == 2


def test_a_cache_that_cannot_be_written_costs_only_a_warning(mirror, cache, caplog):
    cache.write_text("a file")
    assert len(faqserve.pull(AGENTS).rows) == 12 and "set FAQSERVE_CACHE" in caplog.text


def test_pulls_at_once_share_a_cache(mirror, cache):
    with ThreadPoolExecutor(4) as pool:
        assert [len(bank.rows) for bank in pool.map(faqserve.pull, [ARC] * 4)] == [3] * 4
    assert cached_in(cache) == ["arc_challenge.jbl", "arc_challenge_models.jbl"]


def test_a_source_that_never_answers_is_given_up_and_its_password_stays_secret(cache, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("FAQSERVE_MIRROR", f"http://me:secret@127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("FAQSERVE_PULL_SECONDS", "0.05")
        with pytest.raises(OfflineError, match=r"no answer in 0\.05 s") as caught:
            faqserve.pull(AGENTS)
    assert "secret" not in str(caught.value) and not cached_in(cache)


@pytest.mark.parametrize(("name", "value"), [("FAQSERVE_MIRROR", "a/folder"), ("FAQSERVE_PULL_SECONDS", "0")])
def test_a_setting_that_makes_no_sense_is_named(mirror, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(SettingsError, match=name):
        faqserve.pull(AGENTS)


def test_nothing_is_unpickled(mirror, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (
        "unpickled" in [row.name for row in faqserve.pull(ARC).rows] and not (tmp_path / "unpickled").exists()
    )


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_source_is_asked_again(mirror, status):
    mirror.answer = lambda path, own: (status, {"Retry-After": 0}, b"") if len(mirror.asked) < 3 else None
    assert len(faqserve.pull(AGENTS).rows) == 12 and len(mirror.asked) == 3


@pytest.mark.parametrize(("pause", "requests"), [(0, 5), (3600, 1)])
def test_a_source_that_stays_busy_is_given_up(mirror, pause, requests):
    mirror.answer = lambda path, own: (429, {"Retry-After": pause}, b"")
    with pytest.raises(PullError, match="HTTP 429") as caught:
        faqserve.pull(AGENTS)
    assert caught.value.code == "pull_failed" and len(mirror.asked) == requests


@pytest.fixture
def behind_a_proxy(mirror, monkeypatch):
    """The mirror gets a name that only a proxy can know."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("FAQSERVE_MIRROR", "http://mirror.invalid")
    return lambda address: monkeypatch.setenv("ALL_PROXY", address)


def test_a_socks_proxy_is_used(mirror, behind_a_proxy):
    def relay():
        caller, address = proxy.accept()
        with caller:
            caller.recv(1024)
            caller.sendall(b"\x05\x00")
            target = caller.recv(1024)
            caller.sendall(b"\x05\x00\x00\x01" + bytes(6))
            mirror.finish_request(caller, address)
        return target

    with socket.create_server(("127.0.0.1", 0)) as proxy, ThreadPoolExecutor(1) as pool:
        proxy.settimeout(30)
        behind_a_proxy(f"socks5://127.0.0.1:{proxy.getsockname()[1]}")
        relayed = pool.submit(relay)
        assert len(faqserve.pull(AGENTS).rows) == 12 and b"mirror.invalid" in relayed.result()


@pytest.mark.parametrize("project", ["pyproject.toml", "clients/pyproject.toml"])
def test_socks_support_comes_with_a_plain_install(project):
    needed = tomllib.loads((Path(__file__).parents[2] / project).read_text())["project"]["dependencies"]
    assert any(one.startswith("httpx[socks]") for one in needed)


def test_a_proxy_of_an_unknown_kind_gets_a_message_without_its_password(behind_a_proxy):
    behind_a_proxy("socks4://me:planted@127.0.0.1:1")
    with pytest.raises(OfflineError, match="proxy cannot be used") as caught:
        faqserve.pull(AGENTS)
    assert "planted" not in str(caught.value)
