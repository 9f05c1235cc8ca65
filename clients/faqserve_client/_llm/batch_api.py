"""OpenAI's Batch API: a file of requests goes in, and within a day files of answers come out."""

import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from faqserve_client._http.transport import segment
from faqserve_client._llm.chat import ChatClient, ChatError, ChatFailedError
from faqserve_client._scoring.calls import CallCancelledError, this_call
from faqserve_client.types import Json

MOST_REQUESTS = 50_000
MOST_BYTES = 200_000_000
FIRST_POLL_SECONDS = 1.0
_LAST_POLL_SECONDS = 60.0
_LONGEST_OUTAGE_SECONDS = 3600
_ENDED = ("completed", "failed", "expired", "cancelled")
_ROUTE = "/v1/chat/completions"


@dataclass(frozen=True)
class Answer:
    """What came of one request of a batch."""

    status: int | None
    """The HTTP status, or None if the request was never run, as when the batch expired."""
    body: Any


def request_line(custom_id: str, body: Mapping[str, Any]) -> bytes:
    """Return the line of a batch's input file for one chat request."""
    return f"{json.dumps({'custom_id': custom_id, 'method': 'POST', 'url': _ROUTE, 'body': body})}\n".encode()


class BatchApi:
    """The batches of one endpoint. Faults that pass are retried, and others raise a `ChatError`."""

    def __init__(self, client: ChatClient) -> None:
        self._client = client

    def upload(self, requests: Mapping[str, Mapping[str, Any]]) -> str:
        """Upload chat requests, each under an id of the caller's, and return the file's id. This is free."""
        content = b"".join(request_line(id, body) for id, body in requests.items())
        parts: Json = {"data": {"purpose": "batch"}, "files": {"file": ("faqserve.jsonl", content)}}
        return str(self._client.retried(lambda: self._object("POST", "files", **parts))["id"])

    def create(self, file: str) -> str:
        """Start one batch of an uploaded file, even if answers get lost on the way, and return its id."""
        body = {"input_file_id": file, "endpoint": _ROUTE, "completion_window": "24h"}
        attempts = 0

        def attempt() -> str:
            nonlocal attempts
            attempts += 1
            return (attempts > 1 and self.find(file)) or str(self._object("POST", "batches", json=body)["id"])

        return self._client.retried(attempt)

    def find(self, file: str) -> str | None:
        """Return the id of the batch that was started from this file, if there is one."""
        after: Json = {}
        while True:
            page = self._client.retried(
                lambda: self._client.call("GET", "batches", params={"limit": 100, **after})  # noqa: B023
            ).json()
            for batch in page["data"]:
                if batch["input_file_id"] == file:
                    return str(batch["id"])
            if not (page.get("has_more") and page["data"]):
                return None
            after = {"after": page["data"][-1]["id"]}

    def follow(self, batch: str) -> Iterator[Json]:
        """Yield the batch's description now and then. The last one is that of its end."""
        pause, heard = FIRST_POLL_SECONDS, time.monotonic()
        while True:
            try:
                found = self._client.retried(lambda: self._object("GET", f"batches/{segment(batch)}"))
            except ChatFailedError:
                # The batch goes on without us, and a day is long enough to meet an outage.
                if time.monotonic() - heard > _LONGEST_OUTAGE_SECONDS:
                    raise
            else:
                heard = time.monotonic()
                yield found
                if found.get("status") in _ENDED:
                    return
            this_call().pause(pause)
            if this_call().cancelled:
                raise CallCancelledError
            pause = min(pause * 1.2, _LAST_POLL_SECONDS)

    def answers(self, batch: Json) -> dict[str, Answer]:
        """Fetch what came of an ended batch's requests, by the caller's ids."""
        found = {}
        for file in filter(None, (batch.get("error_file_id"), batch.get("output_file_id"))):
            path = f"files/{segment(file)}/content"
            content = self._client.retried(lambda: self._client.call("GET", path)).content  # noqa: B023
            for line in filter(bytes.strip, content.split(b"\n")):
                try:
                    entry = json.loads(line)
                    response = entry.get("response") or {"status_code": None, "body": entry.get("error")}
                    found[entry["custom_id"]] = Answer(response["status_code"], response["body"])
                except (ValueError, LookupError, TypeError, AttributeError):
                    raise ChatError(f"the file {file} of batch {batch['id']} is damaged") from None
        return found

    def _object(self, method: str, path: str, **options: Any) -> Json:
        response = self._client.call(method, path, **options)
        try:
            found: Json = response.json()
            found["id"]
        except (ValueError, LookupError, TypeError):
            raise ChatError(f"{response.url.host} does not answer {path} as a Batch API does") from None
        return found
