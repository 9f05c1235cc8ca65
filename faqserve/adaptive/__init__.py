"""The adaptive method: arrays in, frozen results out. docs/method.md has the formulas."""
