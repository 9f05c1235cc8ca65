"""A tiny training run. As a program, it is one rank of several."""

import sys

import transformers

from faqserve_client.harnesses.lm_eval import LmEvalTask
from faqserve_client.trainer import EvaluationCallback


def trainer_in(folder, steps=4, **arguments):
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
    return transformers.Trainer(
        transformers.GPT2LMHeadModel(config),
        transformers.TrainingArguments(
            str(folder), max_steps=steps, per_device_train_batch_size=4, use_cpu=True, **usual | arguments
        ),
        train_dataset=[{"input_ids": ids, "labels": ids} for ids in texts],
        processing_class=tokenizer,
    )


def watch(trainer, tasks, folder, **options):
    task = LmEvalTask(tasks, include_path=folder, metric="acc", num_fewshot=0)
    trainer.add_callback(callback := EvaluationCallback(trainer, task, **options))
    return callback


if __name__ == "__main__":
    output, tasks, url, bank = sys.argv[1:]
    trainer = trainer_in(output, ddp_backend="gloo")
    watch(trainer, "pick", tasks, url=url, bank=bank, budget=8)
    trainer.train()
    print(f"trained to step {trainer.state.global_step} among {trainer.args.world_size}")
