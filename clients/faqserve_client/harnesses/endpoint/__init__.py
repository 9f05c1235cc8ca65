"""The runner for OpenAI-compatible endpoints, on banks whose questions carry a prompt and an answer."""

from faqserve_client.harnesses.endpoint.adapter import EndpointModel, evaluate
from faqserve_client.harnesses.endpoint.racing import EndpointEntrant, select_best

__all__ = ["EndpointEntrant", "EndpointModel", "evaluate", "select_best"]
