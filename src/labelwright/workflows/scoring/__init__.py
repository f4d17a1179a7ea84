"""`eval`: score labels against people's."""
