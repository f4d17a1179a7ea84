"""`synth`, and `train` on pages: synthetic ones, real ones, or both."""
