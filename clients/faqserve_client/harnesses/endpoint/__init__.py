"""The runner for OpenAI-compatible endpoints, on banks whose questions carry a prompt and an answer."""

from faqserve_client.harnesses.endpoint.adapter import EndpointModel, evaluate

__all__ = ["EndpointModel", "evaluate"]
