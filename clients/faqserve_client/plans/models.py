"""Which endpoint serves which model, and calls that go through the journal."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from faqserve_client._llm.chat import PROVIDERS, ChatClient, Endpoint
from faqserve_client._scoring.failures import PROVIDERS_FAULTS, outcome_of
from faqserve_client._scoring.spending import Usage
from faqserve_client.errors import InputError
from faqserve_client.formats.redaction import without_keys
from faqserve_client.plans.journal import Journal

_TEXTS_PER_REQUEST = 64


class Models:
    """Sends each model's requests to its endpoint, unless the journal has the answer.

    A model is named `provider:name`, or just `name` for the provider called `default`.

    The connections close with `stack`.
    """

    def __init__(
        self,
        names: Iterable[str],
        endpoints: Mapping[str, Endpoint],
        journal: Journal,
        timeout: float,
        stack: ExitStack,
    ) -> None:
        self._journal = journal
        self._routes: dict[str, tuple[ChatClient, str]] = {}
        self._clients: dict[str, ChatClient] = {}
        known = {**PROVIDERS, **endpoints}
        for name in names:
            provider, _, model = name.partition(":")
            if provider not in known or not model:
                provider, model = "default", name
            if provider not in known:
                prefixes = ", ".join(f"{each}:" for each in known)
                raise InputError(
                    f"no endpoint serves {name!r}: give --base-url, or start the name with {prefixes}"
                )
            if provider not in self._clients:
                self._clients[provider] = stack.enter_context(ChatClient(known[provider], timeout=timeout))
            self._routes[name] = self._clients[provider], model

    def stop(self) -> None:
        """Send no further requests."""
        for client in self._clients.values():
            client.stop()

    @property
    def usage(self) -> Usage:
        """The requests and tokens so far, over all endpoints."""
        return sum((client.usage for client in self._clients.values()), Usage())

    def complete(
        self, run: str, name: str, messages: list[dict[str, str]], parameters: Mapping[str, Any]
    ) -> dict[str, str]:
        """Ask a model, and return the reply's columns. `run` keeps identical replicates apart."""
        request = [run, name, messages, dict(parameters)]
        kept = self._journal.get(request)
        if kept is None or outcome_of(kept["reply"], kept["finish_reason"]) in PROVIDERS_FAULTS:
            client, model = self._routes[name]
            reply = client.complete(model, messages, **parameters)
            tokens = {name: str(getattr(reply.usage, name)) for name in ("input_tokens", "output_tokens")}
            text, reason = without_keys(reply.text), reply.finish_reason
            self._journal.put(request, {"reply": text, "finish_reason": reason, **tokens})
        return dict(self._journal.get(request))

    def embed(self, name: str, texts: Sequence[str]) -> list[list[float]]:
        """Return the model's embedding of each text."""
        client, model = self._routes[name]
        missing = [text for text in dict.fromkeys(texts) if self._journal.get([name, text]) is None]
        for start in range(0, len(missing), _TEXTS_PER_REQUEST):
            batch = missing[start : start + _TEXTS_PER_REQUEST]
            for text, vector in zip(batch, client.embed(model, batch), strict=True):
                self._journal.put([name, text], vector)
        return [self._journal.get([name, text]) for text in texts]
