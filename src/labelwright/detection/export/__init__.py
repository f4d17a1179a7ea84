"""`export` for boxes: compile the current labels into a training set, and write it."""
