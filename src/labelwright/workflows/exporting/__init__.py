"""`export`: choose, compile and write a training set. `train` compiles the same way."""
