"""An endpoint's waves as batches, at half the price."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from faqserve_client._llm.batch_api import Answer, BatchApi
from faqserve_client._llm.chat import ChatClient, ChatError, ChatFailedError, ChatRefusedError, Reply
from faqserve_client._scoring.failures import Halt
from faqserve_client._scoring.spending import Meter
from faqserve_client._views.formatting import counted
from faqserve_client._views.messages import note, warn
from faqserve_client._waves.jobs import Job
from faqserve_client._waves.scorer import Outcomes, Runner
from faqserve_client.types import Json, Observation, Question

PRICE_SHARE = 0.5
"""What a request in a batch costs, as a share of its usual price."""


@dataclass(frozen=True)
class Ungraded(Observation):
    """A question's replies from a batch, which have no score yet."""

    score: float = math.nan
    replies: Sequence[Reply] = ()


@dataclass
class BatchRunner(Runner):
    """Sends one model's jobs as batches. A question that got its replies comes back as `Ungraded`.

    Attributes:
        samples: How many samples make up a question's score.
        requests: Gives a question's requests, one for each sample.
    """

    client: ChatClient
    meter: Meter
    model: str
    samples: int
    requests: Callable[[Question], list[Json]]

    def start(self, job: Job, questions: Sequence[Question]) -> None:
        """Upload the requests and start their batch."""
        api = BatchApi(self.client)
        # Ids by place, since a provider limits their length and their letters.
        requests = {
            f"{place}-{sample}": self.client.with_its_limit(body)
            for place, question in enumerate(questions)
            for sample, body in enumerate(self.requests(question))
        }
        try:
            # The file is noted first, so that the batch can be found even if we are killed as it starts.
            job.note(file=api.upload(requests))
            job.note(batch=api.create(job.state["file"]))
        except ChatError as error:
            if error.status_code in (404, 405):
                raise ChatError(f"{error}. It seems to have no Batch API: leave out --batch") from None
            raise
        note(f"wave {job.wave}: {counted(len(requests), 'request')} in batch {job.state['batch']}")

    def collect(self, job: Job, questions: Sequence[Question]) -> Outcomes:
        """Wait for the job's batch to end, and read its replies."""
        api, file = BatchApi(self.client), job.state.get("file")
        if (id := job.state.get("batch") or (file and api.find(file))) is None:
            return {}
        shown = None
        for batch in api.follow(id):
            if batch.get("status") not in (shown, "completed"):
                note(f"batch {id} is {str(shown := batch.get('status')).replace('_', ' ')}")
        answers, places = api.answers(batch), {id: place for place, id in enumerate(job.draws)}
        outcomes = {}
        for question in questions:
            found = [answers.get(f"{places[question.id]}-{sample}") for sample in range(self.samples)]
            outcomes[question.id] = self._outcome(found, batch, job.was_collected)
        failed = [one for one in outcomes.values() if not isinstance(one, Observation | Halt)]
        if failed and not job.was_collected:
            warn(f"{len(failed):,} of {counted(len(questions), 'question')} got no reply: {failed[0]}")
        return outcomes

    def _outcome(
        self, answers: Sequence[Answer | None], batch: Json, was_charged: bool
    ) -> Observation | Exception:
        """Return a question's replies if all its requests got one. Each reply is paid for either way."""
        is_whole = all(answer is not None and answer.status == 200 for answer in answers)
        if was_charged and not is_whole:
            return ChatFailedError("an earlier batch gave no reply")
        found = [self._reply(answer, batch) for answer in answers]
        replies = [one for one in found if isinstance(one, Reply)]
        if fault := next((one for one in found if isinstance(one, Exception)), None):
            for reply in replies:
                self.meter.carry(reply.bill)
            return fault
        return Ungraded(replies=replies)

    def _reply(self, answer: Answer | None, batch: Json) -> Reply | Exception:
        if answer is None or answer.status is None:
            return _never_run(batch)
        try:
            return self.client.read_answer(self.model, answer.status, answer.body, self.meter)
        except (ChatRefusedError, ChatFailedError) as error:
            return error
        except ChatError as error:
            return Halt(error)


def _never_run(batch: Json) -> Exception:
    """Only the requests of an expired batch are worth sending again unasked."""
    about = f"batch {batch['id']}"
    if batch["status"] == "cancelled":
        return Halt(ChatError(f"{about} was cancelled"))
    if batch["status"] == "failed":
        causes = (
            error.get("message") or error.get("code") for error in (batch["errors"] or {}).get("data") or ()
        )
        return Halt(ChatError(f"{about} failed: {next(causes, 'no cause is given')}"))
    return ChatFailedError(f"{about} {'expired' if batch['status'] == 'expired' else 'ended'} without it")
