"""Today's client refuses the server of an earlier release, whose answers lack what it needs."""

import httpx
import pytest

from faqserve_client import Client, ServerError
from faqserve_client._http.transport import API_HEADER, API_VERSION


@pytest.mark.parametrize("headers", [{}, {API_HEADER: str(API_VERSION - 1)}])
def test_an_older_server_is_named_as_the_cause(headers):
    transport = httpx.MockTransport(lambda request: httpx.Response(200, json={"items": []}, headers=headers))
    with (
        Client("http://server.test", transport=transport) as client,
        pytest.raises(ServerError, match="older than this client: upgrade the server"),
    ):
        client.request("GET", "/v1/banks")
