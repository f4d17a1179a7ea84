"""Train, compare and register students for boxes."""
