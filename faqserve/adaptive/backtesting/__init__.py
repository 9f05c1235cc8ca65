"""Replays models whose every score is known, to measure what a method saves and whether its intervals hold."""
