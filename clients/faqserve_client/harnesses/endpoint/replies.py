"""What a run learns from its replies as they come in, and the file that keeps them."""

import json
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from faqserve_client._llm.answers.statements import begins_in_reasoning, ends_reasoning
from faqserve_client._llm.chat import Reply
from faqserve_client._runner.flags import check_writable
from faqserve_client.errors import ScoringError
from faqserve_client.formats.redaction import scrub
from faqserve_client.types import Json

_MOST_WITHOUT_AN_ANSWER = 20
_FEWEST_TO_JUDGE_BY = 3
_EXAMPLES = 3


class Replies:
    """The JSON Lines file of replies. Without a path it keeps nothing."""

    def __init__(self, path: Path | None) -> None:
        if path is not None:
            check_writable(path)
        self._path, self._lock = path, threading.Lock()

    @contextmanager
    def open(self) -> Iterator[None]:
        """Keep the file open for appending during the block."""
        with Path(self._path).open("a", encoding="utf-8") if self._path else nullcontext() as self._kept:
            yield

    def add(self, record: Json) -> None:
        """Append one reply's record, if the file is open."""
        with self._lock:
            if self._kept is not None and not self._kept.closed:
                print(json.dumps(record, default=str), file=self._kept, flush=True)


class Watch:
    """Notices if none of a model's replies has an answer, so that a wrong setting is not scored as 0."""

    def __init__(self, model: str, grader: str, questions: int, *, is_on: bool) -> None:
        self._model, self._grader, self._lock = model, grader, threading.Lock()
        self._most = max(min(questions, _MOST_WITHOUT_AN_ANSWER), _FEWEST_TO_JUDGE_BY)
        self._is_satisfied, self._thinks_unasked = not is_on, False
        self._unanswered: list[Reply] = []

    def is_all_reasoning(self, reply: Reply) -> bool:
        """Whether the reply was cut off in reasoning that the chat template opened, as other replies show."""
        self._thinks_unasked |= begins_in_reasoning(reply.text)
        return self._thinks_unasked and reply.outcome == "out_of_tokens" and not ends_reasoning(reply.text)

    def note(self, reply: Reply, has_an_answer: bool) -> ScoringError | None:
        """Count a reply. Return the error that must stop the run, once enough have had no answer."""
        with self._lock:
            self._is_satisfied |= has_an_answer
            if not self._is_satisfied:
                self._unanswered.append(reply)
            return self.objection(self._most)

    def objection(self, fewest: int = _FEWEST_TO_JUDGE_BY) -> ScoringError | None:
        """Return an error with advice if there are at least `fewest` replies and none has an answer."""
        replies = self._unanswered
        if self._is_satisfied or len(replies) < fewest:
            return None
        advice = {
            "out_of_tokens": "They ran out of tokens: raise --max-tokens",
            "refused": "The model refused, or a content filter stopped it: change --system or --instruction",
            "empty": "They have no text: check the server's chat template, and any stop words in --parameter",
        }.get(
            Counter(reply.outcome for reply in replies).most_common(1)[0][0],
            "Say how to answer with --instruction, or choose another --grader",
        )
        examples = "".join(f"\n  {scrub(reply.text)[-150:]!r}" for reply in replies[:_EXAMPLES])
        return ScoringError(
            f"the grader {self._grader!r} finds no answer in any of the {len(replies):,} replies of "
            f"{self._model!r}. {advice}. If they are the model's real answers, resume, and they score 0. "
            f"They end like this:{examples}"
        )
