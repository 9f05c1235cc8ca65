"""Whether an Inspect task samples, and making each of its repeats a fresh sample."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from faqserve_client._runner.sampling import Sampling, by_temperature, fresh_seed, reseeded
from faqserve_client.harnesses.inspect import internals
from faqserve_client.harnesses.inspect.loading import Loaded


def sampling_of(loaded: Loaded) -> Sampling:
    """Return whether the model answers this task at random, and why."""
    model, config = loaded.model, loaded.config
    if str(model).startswith(("mockllm/", "none/")):
        return Sampling(False, "the model is a mock")
    if getattr(model.api, "do_sample", None) is False:
        return Sampling(False, "do_sample is off")
    if config.prompt_logprobs:
        return Sampling(False, "the task scores log-likelihoods")
    # A solver's own temperature holds for its calls alone, and the other solvers keep the task's.
    steps = [step.get("params_passed") or {} for step in loaded.header()["plan"]["steps"]]
    temperatures = [given.get("temperature", config.temperature) for given in steps] or [config.temperature]
    return max(map(by_temperature, temperatures))


@contextmanager
def fresh_samples() -> Iterator[None]:
    """Keep every model, graders included, from reading Inspect's cache or sending one seed twice.

    A solver can set both for a single call, so they are changed where every call passes.
    """

    def anew(generate: Any, model: Any, prepared: Any, config: Any, _: Any, *more: Any, **named: Any) -> Any:
        changed = reseeded({"seed": config.seed})
        changed["extra_body"] = config.extra_body and reseeded(config.extra_body)
        return generate(model, prepared, config.model_copy(update=changed), False, *more, **named)

    with internals.around_every_call(anew), ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            # A local model is seeded as it loads, so a resumed run would replay the first one's numbers.
            stack.enter_context(torch.random.fork_rng(devices=[]))
            torch.manual_seed(fresh_seed())
        yield
