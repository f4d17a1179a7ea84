"""The steps that label photos, and the rules that decide every run of boxes."""
