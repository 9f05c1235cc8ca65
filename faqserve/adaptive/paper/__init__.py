"""Factorized Active Querying as published (Wu, Nair and Candès, arXiv 2601.20251), to compare against."""
