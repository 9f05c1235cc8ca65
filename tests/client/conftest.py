import pytest

from tests.server.samples import add_sample_bank
from tests.servers import server as server


@pytest.fixture(scope="session")
def client(server):
    """A client of a real server that has the bank `sample`."""
    with server.client() as connected:
        add_sample_bank(connected)
        yield connected
