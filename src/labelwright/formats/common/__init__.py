"""Code that several formats share. Each module builds on `Intake` or `Export`."""
