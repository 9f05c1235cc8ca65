"""Evaluating a network that is being trained, and leaving it and its optimizer as they were, bit for bit."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

_LARGEST_STATISTIC = 2**20
"""A larger buffer holds quantised weights or a mask, which no forward pass writes to."""


@contextmanager
def in_eval_mode(network: Any) -> Iterator[None]:
    """Turn dropout off, and after the block put back each module's mode, attributes and buffers.

    A forward pass may change those, as a dynamic rotary embedding does for a long prompt.
    """
    torch = import_module("torch")
    # TorchScript's modules have no such dicts, and get only their modes back.
    tables = [attributes for module in network.modules() for attributes in (vars(module), module._buffers)]
    entries = [(table, dict(table)) for table in tables if isinstance(table, dict)]
    modes = [(module, module.training) for module in network.modules()]
    statistics = [(one, one.clone()) for one in network.buffers() if one.numel() <= _LARGEST_STATISTIC]
    for module, _ in modes:
        # Not `eval()`, in which some adapters add themselves to the weights, and so round them.
        module.training = False
    try:
        yield
    finally:
        for table, before in entries:
            table.clear()
            table.update(before)
        for module, training in modes:
            module.training = training
        for buffer, before in statistics:
            if not buffer.is_meta and buffer.shape == before.shape and not torch.equal(buffer, before):
                buffer.data.copy_(before)


@contextmanager
def with_evaluation_weights(optimizer: Any) -> Iterator[None]:
    """Use a schedule-free optimizer's evaluation weights during the block. Others are left alone.

    Such an optimizer trains at one point, and its `eval()` moves the weights to a better one. Its `train()`
    moves them back only up to rounding, so they are copied to main memory meanwhile.
    """
    # accelerate's wrapper has these methods whether or not the optimizer within has.
    while hasattr(optimizer, "optimizer"):
        optimizer = optimizer.optimizer
    if not all(callable(getattr(optimizer, method, None)) for method in ("eval", "train")):
        yield
        return
    torch = import_module("torch")
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    copies, flags = [weight.detach().to("cpu", copy=True) for weight in weights], _flags(optimizer)
    optimizer.eval()
    was_training = _flags(optimizer) != flags or not all(
        torch.equal(weight.cpu(), copy) for weight, copy in zip(weights, copies, strict=True)
    )
    try:
        yield
    finally:
        if was_training:
            optimizer.train()
            for weight, copy in zip(weights, copies, strict=True):
                weight.data.copy_(copy)


def _flags(optimizer: Any) -> list[dict[str, Any]]:
    """Where optimizers note which mode they are in."""
    holders = (vars(optimizer), *optimizer.param_groups)
    return [{name: value for name, value in one.items() if isinstance(value, bool | str)} for one in holders]
