"""What people keep beside their scores: summary rows, summary columns and counters. None of it is data."""
