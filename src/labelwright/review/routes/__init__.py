"""The server's routes. Each module is one feature, whose `router` the app includes."""
