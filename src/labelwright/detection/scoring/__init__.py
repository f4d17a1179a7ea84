"""Score one set of boxes against another."""
