"""Replays models with known scores, to measure what a method saves and whether its intervals hold."""
