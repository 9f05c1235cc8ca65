"""Measures the adaptive method. Run each script as `python -m benchmarks.adaptive.NAME DATA_FOLDER`."""
