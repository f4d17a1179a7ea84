"""The rules of scoring that depend on a project or a benchmark. See `methods.comparison`."""
