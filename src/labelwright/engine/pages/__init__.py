"""Labelling pages: the engine's job and worker, with OCR and region rules as their sources."""
