"""A tiny training run. As a program, it is one rank of several."""

import sys

import torch
import transformers

from faqserve_client.harnesses.lm_eval import LmEvalTask
from faqserve_client.trainer import EvaluationCallback


class ReducingTrainer(transformers.Trainer):
    """Its `log` needs every rank, as those of TRL's trainers do."""

    def log(self, logs, *more):
        self.accelerator.gather(torch.ones(1))
        super().log(logs, *more)


class AveragingOptimizer(torch.optim.SGD):
    """Changes mode as the schedule-free optimizers do: there and back by `lerp_`, which rounds."""

    def step(self, closure=None):
        assert self.param_groups[0]["train_mode"]
        return super().step(closure)

    def train(self):
        self._move(True, 1 - 0.7)

    def eval(self):
        self._move(False, 1 - 1 / 0.7)

    def _move(self, train_mode, weight):
        for group in self.param_groups:
            for own in group["params"] if group.get("train_mode", train_mode) != train_mode else ():
                own.data.lerp_(torch.full_like(own, 0.01), weight)
            group["train_mode"] = train_mode


def trainer_in(
    folder, steps=4, adapt=lambda model: model, kind=transformers.Trainer, given=None, **arguments
):
    transformers.set_seed(0)
    config = transformers.GPT2Config(
        vocab_size=384, n_embd=8, n_layer=1, n_head=1, bos_token_id=1, eos_token_id=1
    )
    tokenizer = transformers.ByT5Tokenizer()
    texts = (tokenizer(f"{n} plus one is {n + 1}")["input_ids"] for n in range(10, 42))
    usual = {
        "logging_steps": 1,
        "save_steps": 2,
        "report_to": [],
        "disable_tqdm": True,
        "learning_rate": 0.01,
    }
    rows = [{"input_ids": ids, "labels": ids} for ids in texts]
    return kind(
        adapt(transformers.GPT2LMHeadModel(config)),
        transformers.TrainingArguments(
            str(folder), max_steps=steps, per_device_train_batch_size=4, use_cpu=True, **usual | arguments
        ),
        train_dataset=rows,
        processing_class=tokenizer,
        **{"eval_dataset": rows[:2]} | (given or {}),
    )


def watch(trainer, tasks, folder, **options):
    task = LmEvalTask(tasks, include_path=folder, metric="acc", num_fewshot=0)
    trainer.add_callback(callback := EvaluationCallback(trainer, task, **options))
    return callback


if __name__ == "__main__":
    output, tasks, url, bank = sys.argv[1:]
    trainer = trainer_in(
        output,
        kind=ReducingTrainer,
        ddp_backend="gloo",
        eval_strategy="steps",
        eval_steps=2,
        load_best_model_at_end=True,
        metric_for_best_model=bank,
    )
    watch(trainer, "pick", tasks, url=url, bank=bank, budget=8)
    trainer.train()
    print(f"trained to step {trainer.state.global_step} among {trainer.args.world_size}")
    print(f"the best: {trainer.state.best_metric} at {trainer.state.best_global_step}")
