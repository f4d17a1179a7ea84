"""`add` and `relocate`: find the files, and keep the record of them true."""
