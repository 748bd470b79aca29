"""From a file on disk to the numbers that a network reads."""
