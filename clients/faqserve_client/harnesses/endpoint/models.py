"""A model behind an endpoint: where it is served, which key it gets, and how it is asked."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from faqserve_client._llm.chat import PROVIDERS, Endpoint
from faqserve_client._runner.same_model import Fingerprint
from faqserve_client.formats import redaction


@dataclass(frozen=True)
class EndpointModel:
    """A model behind an OpenAI-compatible API.

    Attributes:
        model: The model's name, as the endpoint knows it.
        base_url: An address that ends before /chat/completions, or openai, deepseek, gemini or huggingface.
        key_env: The environment variable with the key. Left out, a provider's key goes to its own address
            alone, and OPENAI_API_KEY also to OPENAI_BASE_URL and to this machine.
        parameters: Further fields of each request, such as `temperature`.
        price: The price of a million input tokens, and of a million output tokens.
    """

    model: str
    base_url: str
    key_env: str | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    price: tuple[float, float] | None = None

    def __repr__(self) -> str:
        shown = redaction.public({"model": self.model, "parameters": self.parameters})
        return (
            f"EndpointModel({shown['model']!r}, {self.endpoint!r}, {shown['parameters']!r}, {self.price!r})"
        )

    @property
    def endpoint(self) -> Endpoint:
        """The address to call, and the variable whose key may be sent there."""
        named = _with_its_own_key(self)
        is_local = re.match(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/|$)", named.base_url)
        return replace(named, key_variable=named.key_variable or (_usual_variable() if is_local else None))


@dataclass(frozen=True)
class EndpointEntrant:
    """A model with its own system prompt or instruction, as a race's entrant or as a baseline.

    Whichever is left out is the run's. An empty text stands for none.
    """

    model: EndpointModel
    system: str | None = None
    instruction: str | None = None


def entrant_of(
    given: EndpointModel | EndpointEntrant, system: str | None, instruction: str | None
) -> EndpointEntrant:
    """Return the model with the wording that it is asked in: its own, or else the run's."""
    entrant = given if isinstance(given, EndpointEntrant) else EndpointEntrant(given)
    return EndpointEntrant(
        entrant.model,
        system if entrant.system is None else entrant.system,
        instruction if entrant.instruction is None else entrant.instruction,
    )


def fingerprint_of(model: EndpointModel, **more: Any) -> Fingerprint:
    """Identify a model by its name, its parameters and its address, and by anything in `more`."""
    return Fingerprint.of(model.model, {**model.parameters, **more}, model.endpoint.base_url)


def _usual_variable() -> str | None:
    return "OPENAI_API_KEY" if os.environ.get("OPENAI_API_KEY") else None


def _with_its_own_key(model: EndpointModel) -> Endpoint:
    """Return the model's address with the key that the user or the provider has named for it, if any."""
    url = model.base_url.rstrip("/").removesuffix("/chat/completions")
    known = PROVIDERS.get(url) or next((p for p in PROVIDERS.values() if p.base_url == url), Endpoint(url))
    usual = _usual_variable() if url == os.environ.get("OPENAI_BASE_URL", "").rstrip("/") else None
    return Endpoint(known.base_url, model.key_env or known.key_variable or usual)


def endpoint_apart_from(model: EndpointModel, *others: Endpoint) -> Endpoint:
    """Return the model's endpoint, without a key that belongs to one of the others' addresses.

    A server on this machine is otherwise sent OPENAI_API_KEY, which may have been set for the judge alone.
    """
    endpoint = model.endpoint
    elsewhere = {_key_of(other) for other in others if other.base_url != endpoint.base_url}
    return _with_its_own_key(model) if _key_of(endpoint) in elsewhere else endpoint


def endpoint_beside(model: EndpointModel, judge: EndpointModel | None) -> Endpoint:
    """Return the endpoint of a model under test, without any key that is named for the judge."""
    return endpoint_apart_from(model, *([_with_its_own_key(judge)] if judge else []))


def _key_of(endpoint: Endpoint) -> str | None:
    return os.environ.get(endpoint.key_variable or "")
