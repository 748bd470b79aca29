"""Secure aggregation (Bonawitz et al., 2017), free of I/O."""
