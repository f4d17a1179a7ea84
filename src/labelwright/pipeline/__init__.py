"""The runner, the step protocols, and the executors that carry images to workers."""
