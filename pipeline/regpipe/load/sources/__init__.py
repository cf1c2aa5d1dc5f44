"""One reader for each format. Each cuts its input into pieces, and leaves text as text."""
