"""Cancelling a request that waits for its answer, on a connection that an earlier request has opened."""

import shutil
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from faqserve_client._llm.connections import Connections, HungUpError
from faqserve_client._scoring.calls import CallCancelledError, CallControl


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.server.seen.append((self.client_address, self.headers["cookie"]))
        if self.path == "/never":
            self.server.control.cancel()
            self.close_connection = True
            self.server.release.wait()
            return
        self.send_response(204)
        self.send_header("Set-Cookie", "replica=a")
        self.end_headers()


@pytest.fixture(params=["http", "https"])
def endpoint(request, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        if request.param == "https":
            if not shutil.which("openssl"):
                pytest.skip("needs openssl")
            key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
            command = (
                "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
            )
            subprocess.run(
                [*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
            )
            monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
            (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.seen, server.control, server.release = [], CallControl(), threading.Event()
        server.url = httpx.URL(f"{request.param}://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.release.set()
        server.shutdown()


def test_a_cancelled_request_ends_at_once_and_the_next_one_works(endpoint):
    connections = Connections(endpoint.url, timeout=None)
    assert connections.post("quick", {}).status_code == 204
    with endpoint.control.as_current():
        with pytest.raises(HungUpError):
            connections.post("never", {})
        with pytest.raises(CallCancelledError) as unsent:
            connections.post("quick", {})
    assert not isinstance(unsent.value, HungUpError) and connections.post("quick", {}).status_code == 204
    connections.close()
    addresses, cookies = zip(*endpoint.seen, strict=True)
    assert addresses[0] == addresses[1] != addresses[2] and cookies == (None, "replica=a", "replica=a")


@pytest.mark.parametrize("endpoint", ["https"], indirect=True)
def test_an_unknown_certificate_is_refused(endpoint, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
        Connections(endpoint.url).post("quick", {})
