"""Current labels: people's answers over imported datasets over the latest run."""
