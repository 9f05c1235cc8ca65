"""The runner for any program that takes a list of questions and writes their scores."""

from faqserve_client.harnesses.command.adapter import evaluate

__all__ = ["evaluate"]
