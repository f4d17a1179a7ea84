"""The label kind for rows and whole images: one class for each item."""
