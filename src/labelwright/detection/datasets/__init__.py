"""`add` for images and for labelled datasets of boxes."""
