"""What the handles of sessions and of studies share."""

import threading
from typing import Any

from faqserve_client.exports import Export, Part
from faqserve_client.margins import finite_margin
from faqserve_client.models import Json, Observation, without_none
from faqserve_client.replies import clipped
from faqserve_client.steps import Steps
from faqserve_client.transport import BaseClient, segment


class BaseHandle:
    _collection: str

    def __init__(self, client: BaseClient, info: Json) -> None:
        self._client, self._perform = client, client._perform
        self.info = info
        """As the server last described it, with its settings, `status` and `result`."""
        self.retry_after = 0.5
        """How long to wait after an ask that gave no question."""
        self.send_outputs = False
        """Whether an observation's `output` goes to the server, which keeps it for the regression report."""
        self._lock = threading.Lock()

    @property
    def id(self) -> str:
        return str(self.info["id"])

    @property
    def finished(self) -> bool:
        return bool(self.info["status"] == "finished")

    def _beside_the_score(self, seen: Observation) -> Json:
        output = clipped(str(seen.output)) if self.send_outputs and seen.output is not None else None
        return without_none({"margin": finite_margin(seen.margin), "output": output})

    def _path(self, action: str = "") -> str:
        return f"/v1/{self._collection}/{segment(self.id)}{action and '/'}{action}"

    def _request(self, method: str, action: str = "", **options: Any) -> Steps[Any]:
        return self._client._request(method, self._path(action), **options)

    def _update(self, info: Json) -> None:
        with self._lock:
            # Answers can arrive out of order, so an older revision is ignored.
            if info["revision"] >= self.info["revision"]:
                self.info = info

    def _export(self, part: Part = "results") -> Steps[Export]:
        """The estimates, or every question that was asked, as a table."""
        return Export.from_dict((yield from self._request("GET", "export", params={"part": part})))

    def _refresh(self) -> Steps[None]:
        self._update((yield from self._request("GET")))
