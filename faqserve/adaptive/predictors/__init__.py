"""From the labels so far to a forecast of every question's score."""
