"""People's answers: what they are shown, how answers arrive, and what they come to."""
