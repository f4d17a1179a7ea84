"""Text on pages: where each character is, what rules find in it, and what their boxes come to."""
