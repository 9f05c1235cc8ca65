"""Rounds a model's weights, as quantising does: python examples/quantise.py MODEL BITS FOLDER"""

import sys

from transformers import AutoModelForCausalLM, AutoTokenizer

GROUP = 32

name, bits, folder = sys.argv[1], int(sys.argv[2]), sys.argv[3]
model = AutoModelForCausalLM.from_pretrained(name)
for label, weight in model.named_parameters():
    if weight.ndim == 2 and weight.numel() % GROUP == 0 and "embed" not in label:
        groups = weight.data.float().view(-1, GROUP)
        low, high = groups.aminmax(dim=1, keepdim=True)
        step = ((high - low) / (2**bits - 1)).clamp(min=1e-12)
        weight.data.copy_((low + step * ((groups - low) / step).round()).view_as(weight))
model.save_pretrained(folder)
AutoTokenizer.from_pretrained(name).save_pretrained(folder)
