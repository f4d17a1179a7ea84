"""The label kind for boxes: on photos, video and documents."""
