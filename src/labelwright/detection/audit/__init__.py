"""`audit` for boxes: error rates, agreement, drift and suspect labels."""
