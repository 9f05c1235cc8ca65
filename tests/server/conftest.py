"""One suite runs on both stores."""

import subprocess
import sys

import pytest

from faqserve.service.server import Service
from faqserve.store.schema import open_database
from tests.postgres import postgres as postgres
from tests.server.samples import InlineExecutor, add_sample_bank
from tests.servers import Server, free_port

STORES = ["sqlite", "postgres"]


def _new_database(request, folder) -> str:
    if request.param == "sqlite":
        return f"sqlite:///{folder / 'faqserve.db'}"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture(params=STORES)
def database_url(request, tmp_path):
    return _new_database(request, tmp_path)


@pytest.fixture
def make_service(database_url):
    """Makes replicas of one service in this process."""
    services = []

    def make(limits=None, executor=None, start=True):
        services.append(
            Service(open_database(database_url), limits, executor or InlineExecutor(), InlineExecutor())
        )
        if start:
            services[-1].start()
        return services[-1]

    yield make
    for service in services:
        service.close()


@pytest.fixture
def service(make_service):
    return make_service()


@pytest.fixture(scope="session")
def servers():
    """Kept by store, since pytest would restart a parametrised session fixture whenever the store changes."""
    running = {}
    yield running
    for server in running.values():
        server.kill()


@pytest.fixture(params=STORES)
def api(request, servers, tmp_path_factory):
    """A real server, shared by the tests, that has the bank `sample`."""
    if request.param not in servers:
        folder = tmp_path_factory.mktemp(request.param)
        servers[request.param] = Server(folder, database=_new_database(request, folder)).start()
        with servers[request.param].client() as client:
            add_sample_bank(client)
    return servers[request.param]


@pytest.fixture
def dask_cluster(tmp_path):
    """The address of a real scheduler, and the process ids of its two workers."""
    pytest.importorskip("distributed", reason="needs the dask extra")
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", str(tmp_path), *local]
    with (tmp_path / "dask.log").open("wb") as log:
        started = [
            subprocess.Popen([sys.executable, "-m", "dask", *command], stdout=log, stderr=log)
            for command in (["scheduler", "--port", str(port), *local], worker, worker)
        ]
    yield address, [process.pid for process in started[1:]]
    for process in started:
        process.kill()
        process.wait()


one_store = pytest.mark.parametrize("api", ["sqlite"], indirect=True)
