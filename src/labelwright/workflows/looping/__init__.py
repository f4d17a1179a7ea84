"""`loop`: label, pick, review, train, and make the student the next source."""
