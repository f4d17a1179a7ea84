"""`pick`: choose the items that people should look at."""
