"""Sources that classify rows or whole images: rules, classifiers and language models."""
