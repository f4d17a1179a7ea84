"""Masks as arrays: a segmenter's logits, how a class reads them, and their overlap."""
