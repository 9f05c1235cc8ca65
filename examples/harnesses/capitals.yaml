# A small lm-eval task. The path is relative to where lm-eval runs: the root of the checkout.
task: capitals
dataset_path: json
dataset_kwargs:
  data_files:
    test: examples/harnesses/capitals.jsonl
test_split: test
fewshot_split: test
num_fewshot: 2
output_type: multiple_choice
doc_to_text: "{{question}}"
doc_to_choice: choices
doc_to_target: "{{choices.index(answer)}}"
metric_list:
  - metric: acc
    aggregation: mean
    higher_is_better: true
