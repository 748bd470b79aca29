"""Every party on one machine, as real processes that speak the real protocol."""
