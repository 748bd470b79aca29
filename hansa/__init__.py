"""Train one model across organisations while their rows stay at home."""
