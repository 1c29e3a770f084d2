"""Reads and writes workload files. It may use `requests` and all below it."""
