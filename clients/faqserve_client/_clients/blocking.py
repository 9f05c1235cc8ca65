"""The synchronous client."""

import io
import json as jsonlib
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, Unpack

import httpx
import tenacity
from httpx_sse import EventSource

from faqserve_client._clients import evaluate as evaluating
from faqserve_client._clients import evaluate_studies as studying
from faqserve_client._http import jobs
from faqserve_client._http.handle import BaseHandle
from faqserve_client._http.jobs import JobProgress as JobProgress
from faqserve_client._http.session_handle import SessionHandle, new_session
from faqserve_client._http.steps import blocking
from faqserve_client._http.study_handle import StudyHandle, new_race, new_suite
from faqserve_client._http.transport import POLL_SECONDS, BaseClient, Send, segment, to_json
from faqserve_client._scoring import drivers as running
from faqserve_client._scoring.session_loop import Loop
from faqserve_client.errors import InputError
from faqserve_client.formats.sniffing import UPLOAD_ADVICE, log_kind_at
from faqserve_client.types import (
    Json,
    RaceSettings,
    Result,
    SessionSettings,
    StudyResult,
    SuiteSettings,
    Tasks,
    result_of,
    without_none,
)

File = str | os.PathLike[str] | tuple[str, bytes]
"""A path, or a name and a content."""

UPLOAD_SECONDS = 900


def _named_content(file: File) -> tuple[str, bytes]:
    if isinstance(file, tuple):
        return file
    if log_kind_at(Path(file)):
        raise InputError(f"{os.fspath(file)}: {UPLOAD_ADVICE}")
    try:
        return Path(file).name, Path(file).read_bytes()
    except OSError as error:
        raise InputError(f"{os.fspath(file)}: cannot be opened: {error.strerror}") from None


class Client(BaseClient):
    """Talks to a faqserve server. Safe to share between threads.

    `url` and `token` default to FAQSERVE_URL and FAQSERVE_TOKEN. A request that gets no answer, or finds the
    server busy, is sent again for up to `retry_seconds`, and never takes effect twice.
    `transport` is an httpx transport, such as one with its own certificates or a proxy.
    """

    _http_class = httpx.Client
    request = blocking(BaseClient._request)
    leaderboard = blocking(BaseClient._leaderboard)
    catalog = blocking(jobs.catalog)
    pull = blocking(jobs.pull)
    wait_for_bank = blocking(jobs.wait_for_bank)
    wait_for_job = blocking(jobs.wait_for_job)
    evaluate = blocking(evaluating.evaluate)
    evaluate_suite = blocking(studying.evaluate_suite)
    select_best = blocking(studying.select_best)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _perform(self, step: Send | Loop | float) -> Any:
        if isinstance(step, int | float):
            return time.sleep(step)
        if isinstance(step, Loop):
            return running.run(step)
        return tenacity.Retrying(**self._retry_policy(step))(self._send_once, step)

    def _send_once(self, send: Send) -> httpx.Response:
        with self._reaching():
            request = self._http.build_request(send.method, send.path, **send.options)
            response = self._http.send(request, stream=send.stream)
            if not response.is_success:
                response.read()
        return self._checked(response)

    def download(self, path: str, **params: Any) -> bytes:
        """The content of a route that answers with a file."""
        options = {"params": without_none(params), "timeout": UPLOAD_SECONDS}
        return bytes(self._perform(Send("GET", path, options)).content)

    def items(self, path: str, **params: Any) -> Iterator[Json]:
        """Every item of a list, page after page."""
        while True:
            page = self.request("GET", path, params=params)
            yield from page["items"]
            if page["next"] is None:
                return
            params["cursor"] = page["next"]

    def create_session(self, bank: str, model: str, **settings: Unpack[SessionSettings]) -> "Session":
        return Session(self, self.request("POST", "/v1/sessions", json=new_session(bank, model, settings)))

    def session(self, session_id: str) -> "Session":
        return Session(self, self.request("GET", f"/v1/sessions/{segment(session_id)}"))

    def create_suite(
        self,
        tasks: Tasks | Sequence[str],
        model: str,
        *,
        concurrency: int | None = None,
        **settings: Unpack[SuiteSettings],
    ) -> "Study":
        return Study(
            self,
            self.request(
                "POST", "/v1/studies", json=new_suite(tasks, model, {**settings, "concurrency": concurrency})
            ),
        )

    def create_race(
        self,
        bank: str,
        models: Sequence[str],
        *,
        concurrency: int | None = None,
        **settings: Unpack[RaceSettings],
    ) -> "Study":
        return Study(
            self,
            self.request(
                "POST", "/v1/studies", json=new_race(bank, models, {**settings, "concurrency": concurrency})
            ),
        )

    def study(self, study_id: str) -> "Study":
        return Study(self, self.request("GET", f"/v1/studies/{segment(study_id)}"))

    def bank(self, name: str, version: int | None = None) -> Json:
        return dict(self.request("GET", f"/v1/banks/{segment(name)}", params={"version": version}))

    def retire(
        self, name: str, questions: Sequence[str], *, restore: bool = False, wait: bool = True
    ) -> Json:
        """Take questions out of a bank, or with `restore` bring them back. Their history is kept."""
        path = f"/v1/banks/{segment(name)}/{'restore' if restore else 'retire'}"
        ids = [questions] if isinstance(questions, str) else list(questions)
        bank = dict(self.request("POST", path, json={"questions": ids}, timeout=UPLOAD_SECONDS))
        return self.wait_for_bank(name, bank["version"]) if wait else bank

    def add_bank(
        self,
        name: str,
        history: File | Sequence[File] = (),
        *,
        questions: File | None = None,
        replace: bool = False,
        scale: tuple[float, float] | None = None,
        layout: str | None = None,
        settings: Mapping[str, Any] | None = None,
        donor: str | None = None,
        embedding: str | None = None,
        paper: bool | None = None,
        wait: bool = True,
        model_column: str | None = None,
        question_column: str | None = None,
        score_column: str | None = None,
    ) -> Json:
        """Append to a bank, which is made if it is missing, and wait until the new version is fitted.

        The answer's `warnings` say what was left out of the files, and what a replacement lacks.
        """
        single = isinstance(history, str | os.PathLike) or (
            len(history) == 2 and isinstance(history[1], bytes)
        )
        several: Any = [history] if single else history
        files = [("history", _named_content(file)) for file in several]
        if questions is not None:
            files.append(("questions", _named_content(questions)))
        if not files and (replace or donor is None):
            raise InputError("give at least one file of history, or a questions file")
        fields = {
            "scale": scale and f"{scale[0]},{scale[1]}",
            "layout": layout,
            "settings": settings and to_json(settings),
            "donor": donor,
            "embedding": embedding,
            "paper": None if paper is None else to_json(paper),
            "model_column": model_column,
            "question_column": question_column,
            "score_column": score_column,
        }
        path = f"/v1/banks/{segment(name)}"
        bank: Json = self.request(
            *(("PUT", path) if replace else ("POST", f"{path}/history")),
            params=None if replace else {"create": True},
            # As streams: given bytes, httpx copies the unsent rest after every write, which takes minutes.
            files=[(field, (filename, io.BytesIO(content))) for field, (filename, content) in files],
            data={field: value for field, value in fields.items() if value},
            timeout=UPLOAD_SECONDS,
        )
        return bank | self.wait_for_bank(name, bank["version"]) if wait else bank


def _events(handle: BaseHandle[Any], after: int) -> Iterator[Json]:
    while True:
        options = {"params": {"after": after}}
        response = handle._perform(Send("GET", handle._path("events"), options, stream=True))
        try:
            if response.status_code == 204:
                return
            for event in EventSource(response).iter_sse():
                if event.data:
                    after = int(event.id)
                    yield jsonlib.loads(event.data)
        except httpx.TransportError:
            time.sleep(POLL_SECONDS)
        finally:
            response.close()


class Session(SessionHandle):
    """One session, for programs that run their own loop. Get one from a `Client`."""

    ask = blocking(SessionHandle._ask)
    tell = blocking(SessionHandle._tell)
    renew = blocking(SessionHandle._renew)
    set_scorer = blocking(SessionHandle._set_scorer)
    stop = blocking(SessionHandle._stop)
    extend = blocking(SessionHandle._extend)
    refresh = blocking(SessionHandle._refresh)
    export = blocking(SessionHandle._export)
    groups = blocking(SessionHandle._groups)
    draws = blocking(SessionHandle._draws)
    flips = blocking(SessionHandle._flips)
    send_replies = blocking(SessionHandle._send_replies)
    keep_leases = running.keep_leases
    _events = _events

    def events(self, after: int = -1) -> Iterator[Result]:
        """Every result since revision `after`, as it comes, until the session finishes. Reconnects."""
        for event in self._events(after):
            yield Result.from_dict(event["result"], self.id)


class Study(StudyHandle):
    """A suite or a race, for programs that run their own loop. Get one from a `Client`."""

    next = blocking(StudyHandle._next)
    ask = blocking(StudyHandle._ask)
    tell = blocking(StudyHandle._tell)
    renew = blocking(StudyHandle._renew)
    stop = blocking(StudyHandle._stop)
    extend = blocking(StudyHandle._extend)
    withdraw = blocking(StudyHandle._withdraw)
    refresh = blocking(StudyHandle._refresh)
    export = blocking(StudyHandle._export)
    keep_leases = running.keep_leases
    _events = _events

    def events(self, after: int = -1) -> Iterator[StudyResult]:
        """Every result since revision `after`, as it comes, until the study finishes. Reconnects."""
        for event in self._events(after):
            yield result_of(self.info | {"result": event["result"]})
