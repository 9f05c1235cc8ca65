"""Writing an operation once for both clients: a generator yields each step of I/O, and a driver does it."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Generator
from typing import Any, ParamSpec, TypeVar, get_args

P = ParamSpec("P")
T = TypeVar("T")
Steps = Generator[Any, Any, T]


def drive(steps: Steps[T], perform: Callable[[Any], Any]) -> T:
    """Run a generator of steps to its end, and return its value.

    `perform` does each step, and its value or its exception is sent back into the generator.
    """
    try:
        step = next(steps)
        while True:
            try:
                value = perform(step)
            except BaseException as error:
                step = steps.throw(error)
            else:
                step = steps.send(value)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]


async def drive_async(steps: Steps[T], perform: Callable[[Any], Awaitable[Any]]) -> T:
    """Run a generator of steps as `drive` does, awaiting each step."""
    try:
        step = next(steps)
        while True:
            try:
                value = await perform(step)
            except BaseException as error:
                step = steps.throw(error)
            else:
                step = steps.send(value)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]


def _described_as(operation: Callable[..., Any], method: Any) -> Any:
    """Give the method the operation's arguments, docstring and result, so that `help` shows them."""
    functools.update_wrapper(method, operation)
    signature = inspect.signature(operation)
    method.__signature__ = signature.replace(return_annotation=get_args(signature.return_annotation)[-1])
    method.__name__ = operation.__name__.lstrip("_")
    return method


def blocking(operation: Callable[P, Steps[T]]) -> Callable[P, T]:
    """Turn an operation into a method, whose object does each step with its `_perform`."""
    run: Callable[..., Steps[T]] = operation

    def method(self: Any, /, *given: Any, **named: Any) -> T:
        return drive(run(self, *given, **named), self._perform)

    return _described_as(operation, method)  # type: ignore[no-any-return]


def awaiting(operation: Callable[P, Steps[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Turn an operation into an async method, whose object awaits each step with its `_perform`."""
    run: Callable[..., Steps[T]] = operation

    async def method(self: Any, /, *given: Any, **named: Any) -> T:
        return await drive_async(run(self, *given, **named), self._perform)

    return _described_as(operation, method)  # type: ignore[no-any-return]
