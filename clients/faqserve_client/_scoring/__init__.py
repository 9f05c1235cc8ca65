"""Calling a model for the questions that a server asks: the loops, failed calls and spending."""
