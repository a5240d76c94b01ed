"""Each module lists the jobs of one table in docs/performance.md, as `JOBS`."""
