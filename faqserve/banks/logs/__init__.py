"""The logs of evaluation harnesses as history. No harness needs to be installed."""
