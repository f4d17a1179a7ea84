"""The built-in formats: a module or a package for each, named by an entry point."""
