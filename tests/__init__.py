"""The tests are a package, so that a folder such as tests/dask hides no library."""
