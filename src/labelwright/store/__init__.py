"""A project's storage: all of its SQL, Parquet files and caches.

`workspace.Workspace` opens a project, and has an attribute for each kind of thing that it stores.
"""
