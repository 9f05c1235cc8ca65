"""Harbor as a harness."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from faqserve_client._clients.blocking import Client, Session
from faqserve_client._runner.banks import Benchmark
from faqserve_client._runner.harness import Harness
from faqserve_client._runner.options import RunOptions
from faqserve_client._runner.report import Report
from faqserve_client._runner.same_model import Fingerprint
from faqserve_client._runner.sampling import fresh_seed
from faqserve_client._runner.single import run_harness
from faqserve_client._scoring.batches import Scoring
from faqserve_client._scoring.spending import Bill, Meter
from faqserve_client._views.formatting import counted, format_cost
from faqserve_client._views.messages import note, warn
from faqserve_client._waves.scorer import refuse_if_unfinished
from faqserve_client.errors import InputError
from faqserve_client.formats.identity import digest
from faqserve_client.formats.redaction import public_name
from faqserve_client.harnesses.harbor.dataset import Dataset
from faqserve_client.harnesses.harbor.event_loop import EventLoop
from faqserve_client.harnesses.harbor.flags import Request, check_ready, parse, passing_on_warnings
from faqserve_client.harnesses.harbor.folder import JobFolder, records_in
from faqserve_client.harnesses.harbor.trials import Trials, agent_ran
from faqserve_client.types import Json, Observation, Question, Result

_USUAL_ATTEMPTS = 3
_CHANGES_SCORES: Json = {
    **dict.fromkeys(("n_attempts", "user_agent", "override_error_policy", "verifier"), True),
    **dict.fromkeys(("extra_instructions", "extra_instruction_paths"), True),
    "datasets": {"__all__": {"version", "ref"}},
    "environment": {f"override_{what}" for what in ("cpus", "memory_mb", "storage_mb", "gpus")},
}
"""The fields of a job that a resumed run must keep, beside its agent and the bank's settings."""
_CHANGES_NO_SCORE = {
    "n_concurrent",
    "concurrency_group",
    "include_logs",
    "exclude_logs",
    "model_api_key_name",
}


@passing_on_warnings()
def run(
    flags: Sequence[str],
    baseline: str | None,
    metric: str | None,
    most_cost: float | None,
    options: RunOptions,
) -> Report[Result]:
    """Do what the package's `evaluate` describes."""
    request = parse(flags)
    named = list(dict.fromkeys(filter(None, map(str.strip, (metric or "").split(",")))))
    if baseline is not None:
        _add_baseline(request.config, baseline)
    if options.draw_seed is None and not options.resumed:
        # With a seed, no trial begins before there is a session, by which a killed run finds it again.
        options = replace(options, draw_seed=fresh_seed())
    with EventLoop() as loop:
        dataset = Dataset.resolve(request.config, loop)
        if not named and not dataset.reports_a_mean:
            raise InputError(
                f"Harbor scores {dataset.name!r} by a metric of its own, which may be no mean. "
                "To estimate the mean of a reward, name it, as in --metric reward"
            )
        harness = HarborHarness(request, dataset, loop, named, most_cost, options)
        if not options.resumed:
            harness.check_is_new()
        return run_harness(harness, options)


def _add_baseline(config: Any, model: str) -> None:
    [agent] = config.agents
    if agent.model_name is None:
        raise InputError("--baseline-model goes with -m, the model to compare with it")
    if model.split("/", 1)[-1] == agent.model_name.split("/", 1)[-1]:
        raise InputError("Harbor would file the baseline's trials with the model's, since their names agree")
    config.agents.append(agent.model_copy(update={"model_name": model}, deep=True))


@dataclass
class HarborHarness(Harness):
    """Scores the tasks of one data set by an agent's trials, for one model or two.

    Attributes:
        named: The rewards that the user named, if any.
        most_cost: The most that one trial can cost, if the user knows.
    """

    request: Request
    dataset: Dataset
    loop: EventLoop
    named: Sequence[str]
    most_cost: float | None
    options: RunOptions

    def __post_init__(self) -> None:
        self.name, self.task, self._config = "harbor", self.dataset.name, self.request.config
        names = ((agent.name or agent.import_path, agent.model_name) for agent in self._config.agents)
        self.models = [" + ".join(map(public_name, filter(None, parts))) for parts in names]
        # Harbor may complete a configuration as it runs, so these are taken first.
        self._fingerprints = [_fingerprint(self._config, agent) for agent in self._config.agents]
        self._run = digest([self._fingerprints, sorted(self.dataset.tasks)])

    def check_is_new(self) -> None:
        """Refuse to start an unfinished run afresh, or to write into another job's folder."""
        jobs_dir = self._config.jobs_dir
        with Client(self.options.url, self.options.token) as client:
            for path, record in records_in(jobs_dir).items():
                if record["run"] == self._run and self.named in ([], [record["metric"], *record["further"]]):
                    afresh = f"move {path} away, or give another --jobs-dir"
                    refuse_if_unfinished(client, record["session"], any(path.glob("*/result.json")), afresh)
        if "job_name" in self._config.model_fields_set and (jobs_dir / self._config.job_name).exists():
            raise InputError(f"{jobs_dir / self._config.job_name} exists already: give another --job-name")

    def benchmark(self, recorded: Json, stored: Callable[[], list[Question]]) -> Benchmark:
        """List the data set's tasks."""
        self._rewards = self.named or [recorded.get("metric") or "reward"]
        return self.dataset.benchmark(*self._rewards)

    def fingerprints(self) -> Sequence[Fingerprint]:
        """Identify each model by its agent's configuration, and the job's settings that change a score."""
        return self._fingerprints

    def load(self) -> Scoring:
        """Check that trials can start. Returns a scoring function for each model."""
        config = self._config
        check_ready(self.request, self.dataset.plan.task_configs)
        bound = Bill(self.most_cost and self.most_cost * config.n_attempts * (config.retry.max_retries + 1))
        prices = self.options.prices[: len(self.models)]
        self._meters = [Meter(price, counts_tokens=False, stated_bound=bound) for price in prices]
        return Scoring(
            [partial(self._score, side) for side in range(len(self.models))],
            concurrency=config.n_concurrent_trials,
            attempts=self.options.attempts or _USUAL_ATTEMPTS,
            meters=self._meters,
        )

    @classmethod
    def supervise(cls, members: Sequence[tuple[Self, Session]], score: Callable[[], None]) -> Json:
        """Keep the job's folder while the session is scored. Returns its place, and what its trials took."""
        [(harness, session)] = members
        return harness._supervise(session, score)

    def _supervise(self, session: Session, score: Callable[[], None]) -> Json:
        folder = JobFolder(self.dataset, session, self._rewards, self._run)
        if folder.is_new and session.result.scored:
            warn(
                f"{self._config.jobs_dir} has no job of {session.title}, so earlier trials are not picked up"
            )
        with folder.opened(self.options.same_model):
            note(f"the trials go to {folder.path}")
            self._trials = Trials(
                self.dataset, folder, self.loop, session, self._rewards, self._meters, self.most_cost
            )
            try:
                score()
            finally:
                self.loop.drain()
                spent = _account_of(folder)
        return {"logs": [str(folder.path)], "job": spent}

    def _score(self, side: int, question: Question) -> Observation:
        return self._trials.score(side, question)


def _account_of(folder: JobFolder) -> Json:
    """Say and return what all the job's trials took, with those that were invalid or cancelled."""
    bill, trials = folder.bill_of(*folder.trial_names), len(folder.results)
    worked = [name for name, result in folder.results.items() if agent_ran(result)]
    unpriced = sum(folder.bill_of(name).cost is None for name in worked)
    cost = "" if bill.cost is None else f", costing {format_cost(bill.cost)}"
    lacking = f", and {unpriced:,} of them state no cost" if cost and unpriced else ""
    note(f"the job has {counted(trials, 'trial')}{cost}{lacking}")
    return {"trials": trials, "cost": bill.cost, "tokens": bill.tokens, "without_cost": unpriced}


def _fingerprint(config: Any, agent: Any) -> Fingerprint:
    arguments = agent.model_dump(mode="json", exclude=_CHANGES_NO_SCORE | {"env"})
    # A fingerprint passes over most keys by their names, but not over these.
    kept = (name for name in agent.env if name != agent.model_api_key_name and not name.endswith("_TOKEN"))
    arguments["env"] = {name: agent.env[name] for name in kept}
    job = config.model_dump(mode="json", include=_CHANGES_SCORES)
    return Fingerprint.of("harbor", {**arguments, "job": job}, agent.base_url)
