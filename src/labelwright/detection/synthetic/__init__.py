"""Synthetic pages in a project, and the student that trains on them."""
