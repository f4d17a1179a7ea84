"""`audit`: error rates, agreement, drift and suspect labels."""
