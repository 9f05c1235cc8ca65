"""Loading and calling lm-eval's models, without disturbing a training loop around them."""

import gc
import logging
import os
import random
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache, partial, partialmethod
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from faqserve_client.errors import InputError, ModelError
from faqserve_client.formats.redaction import register, register_environment, scrub
from faqserve_client.harnesses.lm_eval import ranks
from faqserve_client.harnesses.lm_eval.undisturbed import in_eval_mode

NO_REPLY = "<faqserve: no reply> "
"""Starts what stands in for a reply that is not the model's. The cause follows."""
USUAL_LIST = 16
"""Questions in one list, for a model that gains nothing from more."""
_RUN_ON_EVERY_RANK = ("megatron_lm", "nemo_lm")


@dataclass(frozen=True)
class LmEvalModel:
    """A model to load, as lm-eval's flags of the same names describe it."""

    model: str = "hf"
    model_args: Mapping[str, Any] = field(default_factory=dict, repr=False)
    batch_size: int | str | None = None
    max_batch_size: int | None = None
    device: str | None = None
    """Left out, it is cuda:0, which lm-eval takes to mean the CPU where there is no GPU."""

    def __post_init__(self) -> None:
        register(self.model_args)


def require_lm_eval() -> None:
    """Raise `InputError` unless lm-eval is installed, and keep API keys out of its log."""
    if find_spec("lm_eval") is None:
        raise InputError("this needs lm-eval 0.4.12 or later: pip install 'lm-eval[hf]>=0.4.12'")
    register_environment()
    _keep_keys_out_of_its_log()


@cache
def _keep_keys_out_of_its_log() -> None:
    """lm-eval logs a failed request's answer, address and headers. A filter would miss its child loggers."""
    make_record = logging.getLogRecordFactory()

    def scrubbed(*given: Any, **named: Any) -> logging.LogRecord:
        record = make_record(*given, **named)
        if str(record.name).startswith("lm_eval"):
            # A message that does not fit its arguments is for the handler to report.
            with suppress(TypeError, ValueError):
                record.msg, record.args = scrub(record.getMessage()), ()
        return record

    logging.setLogRecordFactory(scrubbed)


@contextmanager
def seeded(seeds: Sequence[int]) -> Iterator[None]:
    """Seed the global generators as lm-eval does, and put their states back after the block."""
    require_lm_eval()
    legacy = import_module("numpy").random
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(legacy.set_state, legacy.get_state())
        if find_spec("torch") is not None:
            torch = import_module("torch")
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            for kind in (getattr(torch, name, None) for name in ("cuda", "xpu", "npu")):
                if kind is not None and kind.is_initialized():
                    stack.callback(kind.set_rng_state_all, kind.get_rng_state_all())
            if torch.backends.mps.is_available():
                stack.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
            # This one runs first. A device that starts later takes the last seed that was set.
            stack.callback(torch.manual_seed, torch.initial_seed())
        seed(seeds)
        yield


def seed(seeds: Sequence[int]) -> None:
    """Seed the global generators of Python, NumPy and PyTorch, in that order."""
    random.seed(seeds[0])
    import_module("numpy").random.seed(seeds[1])
    if find_spec("torch") is not None:
        import_module("torch").manual_seed(seeds[2])


@contextmanager
def _loading(wanted: LmEvalModel) -> Iterator[Any]:
    """Gives the model's class."""
    from lm_eval.api.registry import get_model

    import_module("lm_eval.models")
    try:
        yield get_model(wanted.model)
    except Exception as error:
        raise ModelError(scrub(f"the model failed to load: {type(error).__name__}: {error}")) from error


def _load(wanted: LmEvalModel) -> Any:
    extra = {
        "batch_size": wanted.batch_size,
        "max_batch_size": wanted.max_batch_size,
        "device": wanted.device or "cuda:0",
    }
    with _loading(wanted) as kind:
        lm = kind.create_from_arg_obj(dict(wanted.model_args), extra)
    if ranks.current() is not None:
        # Its own exchanges between ranks count on lists of equal length.
        lm._rank, lm._world_size = 0, 1
    return lm


def refuse_ranks(model: Any) -> None:
    """Raise `InputError` for a model that runs in several processes, as each would open a session."""
    if isinstance(model, LmEvalModel):
        arguments = model.model_args
        launched = (
            arguments.get("tp_plan") or arguments.get("distributed_executor_backend") == "external_launcher"
        )
        split = (launched or model.model in _RUN_ON_EVERY_RANK) and int(os.environ.get("WORLD_SIZE") or 1) > 1
    else:
        networks = (model, getattr(model, "model", None))
        split = any((getattr(network, "tp_size", None) or 1) > 1 for network in networks)
    if split or getattr(model, "world_size", 1) > 1:
        raise InputError(
            "several ranks work only for the command, with a whole `hf` model on each. For a model that is "
            "split, run one process with parallelize=True"
        )


@contextmanager
def without_bars() -> Iterator[None]:
    """Turn off all of tqdm's progress bars during the block. lm-eval has no flag for some."""
    tqdm = import_module("tqdm.std").tqdm
    original = tqdm.__init__
    tqdm.__init__ = partialmethod(
        lambda bar, *given, **named: original(bar, *given, **named | {"disable": True})
    )
    try:
        yield
    finally:
        tqdm.__init__ = original


@contextmanager
def open_model(model: Any, tokenizer: Any, batch_size: int | None) -> Iterator[Any]:
    """Yield the model as one of lm-eval's `LM` objects, loaded if need be and in evaluation mode.

    `tokenizer` and `batch_size` are for a transformers model.
    """
    from lm_eval.api.model import LM

    with ExitStack() as stack:
        if isinstance(model, LmEvalModel):
            model = _load(model)
        network = getattr(model, "model", None) if isinstance(model, LM) else model
        if hasattr(network, "modules"):
            stack.enter_context(in_eval_mode(network))
        elif not isinstance(model, LM):
            raise InputError(
                f"give an LmEvalModel, an LM or a transformers model, not {type(model).__name__}"
            )
        if not isinstance(model, LM):
            from lm_eval.models.huggingface import HFLM

            # lm-eval would tie the embeddings again, which undoes PEFT's trained copy of either one.
            # It also gives a padding token to a tokenizer that has none, and collators mask that token.
            with wrapped(model, "tie_weights", lambda *_: None), wrapped(model, "eval", lambda *_: None):
                model = HFLM(
                    pretrained=model, tokenizer=deepcopy(tokenizer), batch_size=batch_size or USUAL_LIST
                )
        refuse_ranks(model)
        # Of a model that the caller has built, nothing else is known.
        register({name: vars(model).get(name) for name in ("base_url", "_header", "auth_token")})
        yield model


def is_api(model: Any) -> bool:
    """Whether a model, loaded or not, is one of lm-eval's API models."""
    with _loading(model) if isinstance(model, LmEvalModel) else nullcontext(type(model)) as kind:
        api = sys.modules.get("lm_eval.models.api_models")
        return api is not None and issubclass(kind, api.TemplateAPI)


def free_memory() -> None:
    """Free the memory of dropped networks. They refer to themselves, so this needs the collector."""
    gc.collect()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.empty_cache()


@contextmanager
def wrapped(lm: Any, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Send calls of an object's method to `wrapper` during the block. It gets the original method first."""
    with ExitStack() as stack:
        if name in vars(lm):
            stack.callback(setattr, lm, name, getattr(lm, name))
        else:
            stack.callback(delattr, lm, name)
        setattr(lm, name, partial(wrapper, getattr(lm, name)))
        yield
