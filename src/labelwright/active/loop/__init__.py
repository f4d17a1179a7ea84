"""`loop`: rounds of picking, review and training."""
