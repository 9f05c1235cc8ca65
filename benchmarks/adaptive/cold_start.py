"""Gains on mmlu-pro when whole categories have texts and no history, and borrow from the other categories."""

import numpy as np

import faqserve
from benchmarks.adaptive.banks import parser, real_bank, row
from benchmarks.adaptive.trials import gains
from faqserve.adaptive.fit import borrowing
from faqserve.adaptive.holdout.splitting import split_bank, with_questions
from faqserve.embedding import minilm

FOLDS = 3
REPEATS = 3


def embed_each_text_once():
    """Every fold has the same texts, and embedding them takes minutes."""
    known = {}

    def remembering(texts, progress):
        new = sorted(set(texts) - known.keys())
        known.update(zip(new, minilm(new, progress), strict=True))
        return np.array([known[text] for text in texts])

    borrowing.minilm = remembering


def main():
    embed_each_text_once()
    options = parser(__doc__)
    options.add_argument("--embeddings", default="tfidf,minilm")
    options.add_argument("--every", type=int, default=1, help="keep every nth question, to embed fewer")
    arguments = options.parse_args()
    whole = real_bank(
        arguments, "mmlu-pro", questions=arguments.data / "banks" / "mmlu-pro-questions.parquet"
    )
    split = split_bank(with_questions(whole, np.arange(len(whole.questions)) % arguments.every == 0))
    row("Held-out categories", "Embedding", "Gain at 2.5 / 10 / 25 %")
    for fold in range(FOLDS):
        held_out = split.history.group_numbers % FOLDS == fold
        donor, bank = (
            with_questions(split.history, ~held_out),
            with_questions(split.history, held_out).with_rows([]),
        )
        budgets = [round(share * held_out.sum()) for share in (0.025, 0.1, 0.25)]
        models = [(scores, {}) for scores in np.tile(split.scores[:, held_out], (REPEATS, 1))]
        row(", ".join(bank.group_names), "no donor", gains(faqserve.fit(bank), models, budgets)[0])
        for embedding in arguments.embeddings.split(","):
            row(
                "", embedding, gains(faqserve.fit(bank, donor=donor, embedding=embedding), models, budgets)[0]
            )


if __name__ == "__main__":
    main()
