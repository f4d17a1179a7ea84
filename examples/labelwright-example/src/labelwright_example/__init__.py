"""An example plug-in for Labelwright."""
