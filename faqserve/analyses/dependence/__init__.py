"""How many independent prompts does a benchmark really have?"""
