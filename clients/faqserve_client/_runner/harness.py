"""What a run needs of a harness."""

from collections.abc import Callable, Sequence
from typing import Protocol, Self

from faqserve_client._clients.blocking import Client, Session
from faqserve_client._runner.banks import Benchmark, bank_name_for
from faqserve_client._runner.same_model import Fingerprint
from faqserve_client._scoring.batches import Scoring
from faqserve_client.types import Json, Question


class Harness(Protocol):
    """One task with its model. A run has one of these, or one for each task of a suite or model of a race.

    Only `benchmark` and `load` must be written. A run calls the methods in the order in which they stand.
    """

    name: str
    """The harness's name, as a bank's settings record it."""
    task: str | None
    """The task's name, which also names the bank unless the user does."""
    models: Sequence[str]
    """The model's name, and then in a paired run the baseline's."""
    asks_by_id: bool = False
    """Whether it needs only the questions' ids, so that the name of a public history will do as its bank."""
    has_slow_rounds: bool = False
    """Whether each round of questions is slow to start, so that a new run should take a few waves."""

    def bank_name(self, client: Client) -> str | None:
        """Return the bank to use if the user names none."""
        return self.task and bank_name_for(self.task)

    def benchmark(self, recorded: Json, stored: Callable[[], list[Question]]) -> Benchmark:
        """List the task's questions and settings, without calling a model.

        Args:
            recorded: The settings that this harness gave the bank. Empty if there is no such bank yet.
            stored: Fetches the bank's questions.
        """

    def fingerprints(self) -> Sequence[Fingerprint]:
        """Identify each of `models` without loading it, so that no other model can resume the run."""
        return [Fingerprint.of(name, {}) for name in self.models]

    @classmethod
    def answer_side_by_side(cls, entrants: Sequence[Self]) -> bool:
        """Whether a race's entrants can answer at the same time, with nothing to load between them."""
        return False

    def load(self) -> Scoring:
        """Load the models. Returns for each a function that gives a question's `Observation`, or raises."""

    def prompt_length(self) -> float | None:
        """Return the mean characters that a question sends the model, or None if only its text is known."""
        return None

    @classmethod
    def supervise(cls, members: Sequence[tuple[Self, Session]], score: Callable[[], None]) -> Json:
        """Call `score`, which takes the whole run to its end. Returns further details for the report."""
        score()
        return {}

    def attend(self, session: Session) -> None:
        """Get ready for a round of this session's questions. In a race, the model must now be in memory.

        Where the session `repeats`, no seed or cache may make a sample a copy of another, even of one that an
        earlier process took. If the bank is still being prepared, the session's id is empty until `begun`.
        """
        return

    def begun(self, session: Session) -> None:
        """Note the id of the session that had none. None of its scores has been told yet."""
        return
