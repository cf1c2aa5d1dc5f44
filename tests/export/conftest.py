from jobs import job  # noqa: F401
