"""Running the plan of a factorial experiment against model endpoints."""
