"""`train` and `labellers`: fit students, compare label sets, and register labellers."""
