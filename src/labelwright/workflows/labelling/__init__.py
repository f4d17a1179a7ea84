"""`label`: run the sources, learn from people, and report."""
