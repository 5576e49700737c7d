"""Benchmarks that compare sealift with other tools. Run them with `python -m benchmarks`; CI does not.

`commands`, `install`, `memory`, `mirror`, `up`, `verify` and `workloads` are the benchmarks. The other modules have
their fixtures and measurement helpers.
"""
