"""The verbs: a module or a package each, and the steps that they share."""
