"""The lm-eval adapter. Make an `LmEvalTask`, and call its `evaluate`, `evaluate_suite` or `select_best`."""

from faqserve_client.harnesses.lm_eval.models import LmEvalModel
from faqserve_client.harnesses.lm_eval.studies import LmEvalEntrant
from faqserve_client.harnesses.lm_eval.task import LmEvalTask

__all__ = ["LmEvalEntrant", "LmEvalModel", "LmEvalTask"]
