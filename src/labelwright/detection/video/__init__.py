"""The step that tracks objects through clips, offline."""
