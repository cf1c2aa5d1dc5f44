"""The content of the opening and of each group's page."""
