"""The student for pages: a small network, trained from scratch, that sees every word."""
