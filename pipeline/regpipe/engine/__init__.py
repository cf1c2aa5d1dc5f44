"""Where work runs: the machine's limits, local processes, and Dask clusters."""
