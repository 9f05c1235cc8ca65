"""The synchronous client."""

import io
import json as jsonlib
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, Unpack

import httpx
import tenacity
from httpx_sse import EventSource

from faqserve_client._clients import evaluate as evaluating
from faqserve_client._clients import evaluate_studies as studying
from faqserve_client._http import jobs
from faqserve_client._http.handle import BaseHandle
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
"""A file to upload: its path, or its name and its content."""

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


def _history_files(files: Sequence[File]) -> list[tuple[str, bytes]]:
    """Files of one name are sent with the folders that tell them apart, since those may name their models."""
    named = list(map(_named_content, files))
    namesakes: dict[str, dict[int, str]] = {}
    for position, file in enumerate(files):
        if not isinstance(file, tuple):
            namesakes.setdefault(named[position][0], {})[position] = os.path.normpath(Path(file).absolute())
    for paths in (paths for paths in namesakes.values() if len(set(paths.values())) > 1):
        # On Windows, two drives have no folder in common.
        with suppress(ValueError):
            shared = Path(os.path.commonpath(list(paths.values())))
            shared = shared.parent if any(Path(path).parent == shared for path in paths.values()) else shared
            for position, path in paths.items():
                named[position] = Path(path).relative_to(shared).as_posix(), named[position][1]
    return named


class Client(BaseClient):
    """A client of a faqserve server. It is safe to share between threads.

    `evaluate`, `evaluate_suite` and `select_best` run a whole evaluation with your scoring function.
    `create_session`, `create_suite` and `create_race` start one for a loop of your own. Use the client in a
    `with` block, or call `close`.

    Args:
        url: The server's address. Left out, it is FAQSERVE_URL, or else http://127.0.0.1:8000.
        token: The access token, if the server needs one. Left out, it is FAQSERVE_TOKEN.
        timeout: The seconds to wait for one answer.
        retry_seconds: For how long to repeat a request that gets no answer or finds the server busy. A
            repeated request never takes effect twice.
        transport: An httpx transport, such as one with other certificates or a proxy.

    Example:
        with Client() as client:
            result = client.evaluate("starter", "mine", lambda q: "times" in q.text, budget=100)
        print(result.quoted)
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
        """Close the connections to the server."""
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
        """Return the content of a route that answers with a file. `params` go in the query."""
        options = {"params": without_none(params), "timeout": UPLOAD_SECONDS}
        return bytes(self._perform(Send("GET", path, options)).content)

    def items(self, path: str, **params: Any) -> Iterator[Json]:
        """Yield every item of a route that lists things, such as `/v1/sessions`, page after page.

        `params` go in the query.
        """
        while True:
            page = self.request("GET", path, params=params)
            yield from page["items"]
            if page["next"] is None:
                return
            params["cursor"] = page["next"]

    def create_session(self, bank: str, model: str, **settings: Unpack[SessionSettings]) -> "Session":
        """Start a session, to ask and tell in a loop of your own.

        Args:
            bank: The name of the bank to evaluate on.
            model: The name under which to record the model.
            settings: Any of `SessionSettings`, such as `budget`, `width` and `threshold`.
        """
        return Session(self, self.request("POST", "/v1/sessions", json=new_session(bank, model, settings)))

    def session(self, session_id: str) -> "Session":
        """Fetch an existing session by its id."""
        return Session(self, self.request("GET", f"/v1/sessions/{segment(session_id)}"))

    def create_suite(
        self,
        tasks: Tasks | Sequence[str],
        model: str,
        *,
        concurrency: int | None = None,
        **settings: Unpack[SuiteSettings],
    ) -> "Study":
        """Start a suite, which evaluates one model on several tasks, for a loop of your own.

        Args:
            tasks: A list of banks, or for each task's name its bank or its `TaskSettings`.
            model: The name under which to record the model.
            concurrency: How many questions you will have in flight. With more, rounds are fewer and larger.
            settings: Any of `SuiteSettings`, such as `budget`, `width` and `task_width`.
        """
        body = new_suite(tasks, model, {**settings, "concurrency": concurrency})
        return Study(self, self.request("POST", "/v1/studies", json=body))

    def create_race(
        self,
        bank: str,
        models: Sequence[str],
        *,
        concurrency: int | None = None,
        **settings: Unpack[RaceSettings],
    ) -> "Study":
        """Start a race, which finds the best of several models, for a loop of your own.

        Args:
            bank: The name of the bank to evaluate on.
            models: The models' names.
            concurrency: How many questions you will have in flight. With more, rounds are fewer and larger.
            settings: Any of `RaceSettings`, such as `tolerance` and `budget`.
        """
        body = new_race(bank, models, {**settings, "concurrency": concurrency})
        return Study(self, self.request("POST", "/v1/studies", json=body))

    def study(self, study_id: str) -> "Study":
        """Fetch an existing suite or race by its id."""
        return Study(self, self.request("GET", f"/v1/studies/{segment(study_id)}"))

    def bank(self, name: str, version: int | None = None) -> Json:
        """Fetch the description of a bank: its size, scale, settings and status.

        Left out, `version` is the latest.
        """
        return dict(self.request("GET", f"/v1/banks/{segment(name)}", params={"version": version}))

    def retire(
        self, name: str, questions: Sequence[str], *, restore: bool = False, wait: bool = True
    ) -> Json:
        """Take questions out of a bank, or with `restore` bring them back. Their history is kept.

        `questions` are their ids. Returns the description of the bank's new version, which with `wait` has
        been fitted.
        """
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
        """Upload files to a bank, which is made if it is missing.

        Args:
            name: The bank's name.
            history: Tables of earlier models' scores. Each is a path, or a file's name and its bytes.
            questions: A table of the questions, with their texts, groups and weights.
            replace: Whether the files replace what the bank holds. Otherwise they are added to it.
            scale: The lowest and the highest possible score.
            layout: `wide` or `long`, if the tables' layout should not be guessed.
            settings: How the scores were made, such as the task and the metric.
            donor: The name of another bank, whose history this one borrows.
            embedding: How questions' texts are compared: `tfidf` or `minilm`.
            paper: Whether to fit what the published method needs too, for `method="paper"`.
            wait: Whether to wait until the new version is fitted.
            model_column: The column with the models' names, if it should not be guessed.
            question_column: The same for the questions' ids.
            score_column: The same for the scores.

        Returns:
            The description of the new version. Its `warnings` say what was left out of the files, and what a
                replacement lacks.
        """
        single = isinstance(history, str | os.PathLike) or (
            len(history) == 2 and isinstance(history[1], bytes)
        )
        several: Any = [history] if single else history
        files = [("history", file) for file in _history_files(several)]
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
    """One evaluation of a model on a bank, for programs that run their own loop.

    Get one from `Client.create_session` or `Client.session`. Then `ask` for questions and `tell` their scores
    until it has `finished`, and read its `result`. Do so inside `with session.keep_leases():` if the calls
    are slow.
    """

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
        """Yield each result after revision `after` as it comes, until the session finishes.

        It reconnects if the connection is lost.
        """
        for event in self._events(after):
            yield Result.from_dict(event["result"], self.id)


class Study(StudyHandle):
    """A suite or a race, for programs that run their own loop.

    Get one from a `Client`'s `create_suite`, `create_race` or `study`. It runs in the same loop as a
    `Session`. Its members are its tasks or its models, and each question names the `member` that it is for.
    """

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
        """Yield each round's result after revision `after` as it comes, until the study finishes.

        It reconnects if the connection is lost.
        """
        for event in self._events(after):
            yield result_of(self.info | {"result": event["result"]})
