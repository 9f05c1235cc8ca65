"""The names by which columns are recognised, most telling first. Case and punctuation do not matter."""

MODEL = ("model", "model_name", "model_id", "system", "system_name", "llm", "method", "checkpoint")
QUESTION = (
    *("question_id", "item_id", "qid", "doc_id", "sample_id", "example_id", "instance_id", "prompt_id"),
    *("problem_id", "task_id", "question", "item", "id", "sample", "example", "prompt", "problem"),
)
SCORE = (
    *("score", "correct", "is_correct", "acc", "accuracy", "exact_match", "outcome", "result", "value"),
    *("passed", "pass", "success", "grade", "rating", "reward"),
    *("is_resolved", "resolved", "is_solved", "solved", "is_success"),
)
AS_A_TABLE = "Save the scores as a table with the columns model, question and score"
REPEAT = ("seed", "epoch", "run", "run_id", "repeat", "replicate", "trial", "attempt")
DATE = ("date", "created_date", "release_date", "released", "created", "created_at", "run_date", "timestamp")
TEXT = ("text", "question_text", "prompt", "question", "input", "problem")
OTHER_TEXT = (
    "problem_statement",
    "problem_text",
    "question_stem",
    "stem",
    "query",
    "instruction",
    "ctx",
    "sentence",
    "goal",
)
"""In a file of questions that has none of `TEXT`."""
GROUP = ("group", "category", "subject", "subtask", "topic", "task")
WEIGHT = ("weight",)
SAMPLED = ("sampled", "do_sample")
TEMPERATURE = ("temperature",)
EPOCHS = ("epochs", "n_epochs", "num_epochs", "samples", "n_samples", "num_samples", "repeats", "n_repeats")
OVERALL = ("accuracy", "acc", "score")
SCORE_OR_FACT = ("precision", "size", "type", "hash", "url", "index", "commit", "comment", "description")
"""Facts about a model, unless they hold numbers from 0 to 1: then they are metrics or questions."""
MODEL_FACTS = (
    *("sha", "hash", "commit", "revision", "version", "family", "organization", "organisation", "org"),
    *("provider", "license", "params", "parameters", "size", "precision", "architecture", "type", "url"),
    *("notes", "note", "comment", "comments", "description", "name", "id", "index"),
    *("temperature", "top_p", "top_k", "max_tokens", "batch_size", "num_fewshot", "n_shot", "shots", "year"),
)
