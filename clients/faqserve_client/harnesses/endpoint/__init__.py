"""The runner for OpenAI-compatible endpoints. It grades replies against answers, or has a judge do so."""

from faqserve_client.harnesses.endpoint.adapter import evaluate
from faqserve_client.harnesses.endpoint.judges import Judge
from faqserve_client.harnesses.endpoint.models import EndpointEntrant, EndpointModel
from faqserve_client.harnesses.endpoint.racing import select_best

__all__ = ["EndpointEntrant", "EndpointModel", "Judge", "evaluate", "select_best"]
