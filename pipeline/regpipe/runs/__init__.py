"""The run folder: write, publish, lock, reopen, prune."""
