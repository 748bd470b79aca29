"""A result for people: on the terminal, and as a page that loads nothing."""
