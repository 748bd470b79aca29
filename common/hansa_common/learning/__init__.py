"""Networks, their training and their scores."""
