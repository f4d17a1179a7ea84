"""People's answers: how they are recorded, and the consensus among them."""
