"""Browsing a dataset: the filter language, the index, search, thumbnails and `find`."""
