"""Reads the kinds of file that the formats are built on. It may use `schema` and `values`."""
