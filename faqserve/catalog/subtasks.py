"""The subtasks of lm-eval's `leaderboard` group and their sizes, in the order of the published factors."""

_BBH = {
    "boolean_expressions": 250,
    "causal_judgement": 187,
    "date_understanding": 250,
    "disambiguation_qa": 250,
    "formal_fallacies": 250,
    "geometric_shapes": 250,
    "hyperbaton": 250,
    "logical_deduction_five_objects": 250,
    "logical_deduction_seven_objects": 250,
    "logical_deduction_three_objects": 250,
    "movie_recommendation": 250,
    "navigate": 250,
    "object_counting": 250,
    "penguins_in_a_table": 146,
    "reasoning_about_colored_objects": 250,
    "ruin_names": 250,
    "salient_translation_error_detection": 250,
    "snarks": 178,
    "sports_understanding": 250,
    "temporal_sequences": 250,
    "tracking_shuffled_objects_five_objects": 250,
    "tracking_shuffled_objects_seven_objects": 250,
    "tracking_shuffled_objects_three_objects": 250,
    "web_of_lies": 250,
}
_GPQA = {"diamond": 198, "extended": 546, "main": 448}
_MATH = {
    "algebra": 307,
    "counting_and_prob": 123,
    "geometry": 132,
    "intermediate_algebra": 280,
    "num_theory": 154,
    "prealgebra": 193,
    "precalculus": 135,
}
_MUSR = {"murder_mysteries": 250, "object_placements": 256, "team_allocation": 250}

SUBTASKS = {
    **{f"leaderboard_bbh_{name}": size for name, size in _BBH.items()},
    **{f"leaderboard_gpqa_{name}": size for name, size in _GPQA.items()},
    "leaderboard_ifeval": 541,
    **{f"leaderboard_math_{name}_hard": size for name, size in _MATH.items()},
    **{f"leaderboard_musr_{name}": size for name, size in _MUSR.items()},
    "leaderboard_mmlu_pro": 12_032,
}
GROUPS = (
    "leaderboard",
    "leaderboard_bbh",
    "leaderboard_gpqa",
    "leaderboard_instruction_following",
    "leaderboard_math_hard",
    "leaderboard_musr",
)
