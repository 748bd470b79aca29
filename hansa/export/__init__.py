"""A party's part of a model, in formats that need no hansa."""
