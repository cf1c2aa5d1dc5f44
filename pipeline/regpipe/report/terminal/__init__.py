"""What the commands print about a saved run."""
