"""The synchronous client."""

import io
import json as jsonlib
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self, Unpack

import httpx
import tenacity
from httpx_sse import EventSource

from faqserve_client import running
from faqserve_client.errors import ClientError, InputError, JobError, JobInputError
from faqserve_client.formats.sniffing import UPLOAD_ADVICE, log_kind_at
from faqserve_client.handle import Handle, new_session, tell_body
from faqserve_client.models import GroupResult, Json, Question, Result, SessionSettings
from faqserve_client.progress import Progress
from faqserve_client.run_loop import RunLoop, Send
from faqserve_client.scoring import Plan
from faqserve_client.transport import LEAVING_SECONDS, Transport, segment, to_json

File = str | os.PathLike[str] | tuple[str, bytes]
"""A path, or a name and a content."""
Score = Callable[[Question], Any]
ScoreBatch = Callable[[list[Question]], Any]
JobProgress = Callable[[float, str], None]

POLL_SECONDS = 0.25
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


def _job_error(what: str, failure: Json) -> JobError:
    bad_input = failure["code"].startswith("invalid_") or failure["code"] == "limit_exceeded"
    error = (JobInputError if bad_input else JobError)(f"{what}: {failure['detail']}")
    error.code = failure["code"]
    return error


class Client:
    """Talks to a faqserve server. Safe to share between threads.

    `url` and `token` default to FAQSERVE_URL and FAQSERVE_TOKEN. A request that gets no answer, or finds the
    server busy, is sent again for up to `retry_seconds`, and never takes effect twice.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 60,
        retry_seconds: float = 120,
    ) -> None:
        self._transport = Transport(url, token, timeout, retry_seconds)
        self._http = httpx.Client(**self._transport.http_options)

    @property
    def url(self) -> str:
        return self._transport.url

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send_once(
        self, method: str, path: str, options: Mapping[str, Any], stream: bool = False
    ) -> httpx.Response:
        try:
            response = self._http.send(self._http.build_request(method, path, **options), stream=stream)
            if not response.is_success:
                response.read()
        except httpx.TransportError as error:
            raise self._transport.unreachable(error) from error
        return self._transport.checked(response)

    def _send(
        self, method: str, path: str, options: Mapping[str, Any], stream: bool = False
    ) -> httpx.Response:
        return tenacity.Retrying(**self._transport.retry_policy())(
            self._send_once, method, path, options, stream
        )

    def request(
        self,
        method: str,
        path: str,
        *,
        json: Any = None,
        params: Mapping[str, Any] | None = None,
        **others: Any,
    ) -> Any:
        """Any route's JSON answer, with retries. `others` go to httpx: `files`, `data`, `timeout`."""
        options = self._transport.request_options(method, json, params, others)
        return self._transport.json_of(self._send(method, path, options))

    def download(self, path: str, **params: Any) -> bytes:
        """The content of a route that answers with a file."""
        options = self._transport.request_options("GET", None, params, {"timeout": UPLOAD_SECONDS})
        return self._send("GET", path, options).content

    def items(self, path: str, **params: Any) -> Iterator[Json]:
        """Every item of a list, page after page."""
        while True:
            page = self.request("GET", path, params=params)
            yield from page["items"]
            if page["next"] is None:
                return
            params["cursor"] = page["next"]

    def evaluate(
        self,
        bank: str | None = None,
        model: str | None = None,
        score: Score | None = None,
        *,
        baseline_score: Score | None = None,
        score_batch: ScoreBatch | None = None,
        baseline_score_batch: ScoreBatch | None = None,
        batch_size: int = 16,
        concurrency: int = 1,
        attempts: int = 3,
        session_id: str | None = None,
        reclaim: bool = True,
        progress: Progress = True,
        **settings: Unpack[SessionSettings],
    ) -> Result:
        """Evaluate a model until its session finishes.

        Args:
            score: Gives one question's score on the bank's scale.
            score_batch: Instead of `score`: gives up to `batch_size` scores, in order or by question id.
                An exception in the place of a score fails that question alone.
            baseline_score: With `baseline`, a second model's name, makes the run paired.
            concurrency: How many calls run at once, each on a thread. One runs on the caller's thread.
            attempts: How often a call that raises is made. After that the run stops with a `ScoringError`,
                unless the session has a `failure_score` and the model answers other questions.
            session_id: A session to resume, or to join.
            reclaim: Whether to take over the questions that are out. Turn it off to join other workers.
            progress: Whether to show a line on standard error, or a function to give each result to.
            settings: Those of a new session, such as `width`, `budget` and `threshold`.
        """
        plan = Plan.of(
            (score, baseline_score), (score_batch, baseline_score_batch), batch_size, concurrency, attempts
        )
        if session_id is None:
            session = Session(
                self, self.request("POST", "/v1/sessions", json=plan.session(bank, model, settings))
            )
        else:
            session = self.session(session_id)
            session._check_same({"bank": bank, "model": model, **settings})
        loop = RunLoop(session, plan.on(session.info, settings.get("failure_score")), progress, reclaim)
        session._run(loop)
        loop.warn_of_failures()
        return session.result

    def create_session(self, bank: str, model: str, **settings: Unpack[SessionSettings]) -> "Session":
        return Session(self, self.request("POST", "/v1/sessions", json=new_session(bank, model, settings)))

    def session(self, session_id: str) -> "Session":
        return Session(self, self.request("GET", f"/v1/sessions/{segment(session_id)}"))

    def bank(self, name: str, version: int | None = None) -> Json:
        return dict(self.request("GET", f"/v1/banks/{segment(name)}", params={"version": version}))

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
        if not files:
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

    def wait_for_bank(
        self, name: str, version: int | None = None, progress: JobProgress | None = None
    ) -> Json:
        """The bank, once that version, or else the latest, is fitted."""
        while (bank := self.bank(name, version))["status"] == "fitting":
            if progress is not None:
                progress(bank["progress"], bank["step"])
            time.sleep(POLL_SECONDS)
        if bank["error"] is not None:
            raise _job_error(f"version {bank['version']} of bank {name!r} was not fitted", bank["error"])
        return bank

    def wait_for_job(self, job_id: str, progress: JobProgress | None = None) -> Json:
        """The job with its `result`, once it has finished."""
        while (job := self.request("GET", f"/v1/jobs/{segment(job_id)}"))["status"] in ("queued", "running"):
            if progress is not None:
                progress(job["progress"], job["step"])
            time.sleep(POLL_SECONDS)
        if job["error"] is not None:
            raise _job_error(f"the {job['kind']} job did not finish", job["error"])
        return dict(job)


class Session(Handle):
    """One session, for programs that run their own loop. Get one from a `Client`."""

    def __init__(self, client: Client, info: Json) -> None:
        super().__init__(info)
        self._client = client

    def ask(self, count: int = 1, *, reclaim: bool = False) -> list[Question]:
        """Up to `count` questions. With none and not `finished`, wait `retry_after` seconds and ask again."""
        body = {"count": count, "reclaim": reclaim}
        return self._accept(self._client.request("POST", self._path("ask"), json=body), body)

    def tell(
        self,
        scores: Mapping[str, float] | None = None,
        baseline_scores: Mapping[str, float] | None = None,
        *,
        failed: Iterable[str] = (),
        release: Iterable[str] = (),
        ask: int = 0,
    ) -> list[Question]:
        """Give scores by question id, and get up to `ask` more questions."""
        body = tell_body(scores, baseline_scores, failed, release, ask)
        return self._accept(self._client.request("POST", self._path("tell"), json=body), body)

    def renew(self) -> None:
        """Start afresh the leases of the questions that this handle holds."""
        if held := self.held:
            self._update(self._client.request("POST", self._path("renew"), json={"questions": held}))

    def stop(self) -> Result:
        self._update(self._client.request("POST", self._path("stop")))
        return self.result

    def refresh(self) -> None:
        self._update(self._client.request("GET", self._path()))

    def groups(self) -> list[GroupResult]:
        return [GroupResult.from_dict(group) for group in self._client.items(self._path("groups"))]

    def draws(self) -> list[Json]:
        return list(self._client.items(self._path("draws")))

    def events(self, after: int = -1) -> Iterator[Result]:
        """Every result since revision `after`, as it comes, until the session finishes. Reconnects."""
        while True:
            response = self._client._send(
                "GET", self._path("events"), {"params": {"after": after}}, stream=True
            )
            try:
                if response.status_code == 204:
                    return
                for event in EventSource(response).iter_sse():
                    if event.data:
                        after = int(event.id)
                        yield Result.from_dict(jsonlib.loads(event.data)["result"], self.id)
            except httpx.TransportError:
                time.sleep(POLL_SECONDS)
            finally:
                response.close()

    @contextmanager
    def keep_leases(self) -> Iterator[None]:
        """Renew this handle's leases in the background while the block runs."""
        done = threading.Event()

        def renew_until_done() -> None:
            while not done.wait(self._renewal_seconds):
                # The next ask or tell reports a lasting fault. RuntimeError is a client that was closed.
                with suppress(ClientError, RuntimeError):
                    self.renew()

        threading.Thread(target=renew_until_done, name="faqserve-leases", daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _run(self, loop: RunLoop) -> None:
        def send(step: Send) -> Any:
            if step.once:
                options = {"json": step.json, "timeout": LEAVING_SECONDS}
                return self._client._send_once(step.method, step.path, options).json()
            return self._client.request(step.method, step.path, json=step.json, params=step.params)

        with self.keep_leases():
            running.run(loop, send)
