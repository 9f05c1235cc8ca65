"""What the handles of sessions and of studies share."""

import threading
from typing import Any, ClassVar, Generic, TypeVar, Unpack

from faqserve_client._http.margins import finite_margin
from faqserve_client._http.steps import Steps
from faqserve_client._http.transport import BaseClient, segment
from faqserve_client._replies.kept import clipped
from faqserve_client._views.exports import Export, Part
from faqserve_client.types import Json, Limits, Observation, without_none

R = TypeVar("R")


class BaseHandle(Generic[R]):
    """The client's view of a session or a study on a server, whose result is an `R`.

    Its operations only yield their requests. The subclasses for each client turn them into methods.
    """

    noun: ClassVar[str]
    """`session` or `study`."""
    collection: ClassVar[str]
    """The part of its routes after `/v1/`."""

    def __init__(self, client: BaseClient, info: Json) -> None:
        self._client, self._perform = client, client._perform
        self.info = info
        """The server's latest description of the run, with its settings, `status` and `result`."""
        self.retry_after = 0.5
        """The seconds to wait after an `ask` that gave no question."""
        self.send_outputs = False
        """Whether an observation's `output` goes to the server, which keeps it for the regression report."""
        self._lock = threading.Lock()

    @property
    def id(self) -> str:
        """The id by which the run can be fetched or resumed."""
        return str(self.info["id"])

    @property
    def title(self) -> str:
        """The run's name in messages and flags: `session ID` or `study ID`."""
        return f"{self.noun} {self.id}"

    @property
    def settings(self) -> Json:
        """The run's settings by name. For a session, this is its whole `info`."""
        return self.info.get("settings", self.info)  # type: ignore[no-any-return]

    @property
    def lease_seconds(self) -> float:
        """How long a question stays with one worker before the server hands it out again."""
        return float(self.settings["lease_seconds"])

    @property
    def result(self) -> R:
        """The result as of the last request. `refresh` brings it up to date."""
        raise NotImplementedError

    @property
    def finished(self) -> bool:
        """Whether the run had finished at the last request."""
        return bool(self.info["status"] == "finished")

    @property
    def line(self) -> str:
        """How the run stands, in one line of the server's words."""
        return str(self.info["line"])

    def _beside_the_score(self, seen: Observation) -> Json:
        output = clipped(str(seen.output)) if self.send_outputs and seen.output is not None else None
        return without_none({"margin": finite_margin(seen.margin), "output": output})

    def _path(self, action: str = "") -> str:
        return f"/v1/{self.collection}/{segment(self.id)}{action and '/'}{action}"

    def _request(self, method: str, action: str = "", **options: Any) -> Steps[Any]:
        return self._client._request(method, self._path(action), **options)

    def _update(self, info: Json) -> None:
        with self._lock:
            # Answers can arrive out of order, so an older revision is ignored.
            if info["revision"] >= self.info["revision"]:
                self.info = info

    def _stop(self) -> Steps[R]:
        """Finish the run now, and return its result. Its intervals are then the anytime ones."""
        self._update((yield from self._request("POST", "stop")))
        return self.result

    def _extend(self, **limits: Unpack[Limits]) -> Steps[None]:
        """Reopen a finished run under new `Limits`, such as a smaller `width` or a larger `budget`.

        It keeps its scores, and a suite takes up its withdrawn tasks again.
        """
        self._update((yield from self._request("POST", "extend", json=without_none(limits))))

    def _export(self, part: Part = "results") -> Steps[Export]:
        """Fetch a table of the estimates or, with `part="questions"`, of every question that was asked."""
        return Export.from_dict((yield from self._request("GET", "export", params={"part": part})))

    def _refresh(self) -> Steps[None]:
        """Fetch the run's current state, which updates `info` and `result`."""
        self._update((yield from self._request("GET")))
