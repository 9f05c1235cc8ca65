"""A job's tasks as a benchmark."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

from harbor.job_plan import JobPlan
from harbor.metrics.mean import Mean
from harbor.models.task.task import Task

from faqserve_client._runner.banks import Benchmark, FurtherMetric
from faqserve_client._runner.sampling import Sampling, by_temperature
from faqserve_client.errors import InputError
from faqserve_client.formats.results import Run, Trial
from faqserve_client.formats.results.harbor import NO_DATASET, conditions_of
from faqserve_client.harnesses.harbor.event_loop import EventLoop
from faqserve_client.harnesses.harbor.flags import as_input_errors

_WITHOUT_A_MODEL = ("oracle", "nop")


@dataclass(frozen=True)
class Dataset:
    """The one data set of a job.

    Attributes:
        plan: Harbor's `JobPlan` for a full run.
        tasks: Each task's `TaskConfig`, by the name that its trials' results give it.
        instructions: What each task asks of the agent, by the same name.
    """

    plan: Any
    name: str
    tasks: dict[str, Any]
    instructions: dict[str, str]

    @classmethod
    def resolve(cls, config: Any, loop: EventLoop) -> Self:
        """Have Harbor find the job's tasks, and download those that are missing."""
        with as_input_errors():
            plan = loop.call(JobPlan.from_config(config))
            folders = [plan.task_download_results[each.get_task_id()].path for each in plan.task_configs]
            tasks = [Task(folder) for folder in folders]
        sources = sorted({each.source or NO_DATASET for each in plan.task_configs})
        if len(sources) > 1:
            raise InputError(f"the job has several data sets, {', '.join(sources)}: give each its own run")
        names = [task.name.strip() for task in tasks]
        [(commonest, count)] = Counter(names).most_common(1)
        if count > 1:
            raise InputError(f"{count} of the job's tasks are named {commonest!r}")
        instructions = {name: task.instruction for name, task in zip(names, tasks, strict=True)}
        return cls(plan, sources[0], dict(zip(names, plan.task_configs, strict=True)), instructions)

    @property
    def reports_a_mean(self) -> bool:
        """Whether the mean reward is among the figures that Harbor gives for it."""
        return any(isinstance(metric, Mean) for metric in self.plan.metrics[self.name])

    def benchmark(self, metric: str, *further: str) -> Benchmark:
        """Describe the tasks and the settings as a job's folder would, so that both can share a bank."""
        config = self.plan.config
        run = Run(
            source="",
            harness="harbor",
            model="",
            trials=[Trial(name, text=text) for name, text in sorted(self.instructions.items())],
            headline=metric,
            task=self.name,
            conditions=conditions_of(config.model_dump(mode="json")),
        )
        limited = any(each.task_names or each.exclude_task_names or each.n_tasks for each in config.datasets)
        return Benchmark(
            run.settings(metric),
            run.questions,
            sampling=_sampling_of(config.agents[0]),
            further=dict.fromkeys(further, FurtherMetric()),
            limited=limited,
        )


def _sampling_of(agent: Any) -> Sampling:
    if agent.name in _WITHOUT_A_MODEL:
        return Sampling(False, f"the agent {agent.name} calls no model")
    return by_temperature(agent.kwargs.get("temperature"))
