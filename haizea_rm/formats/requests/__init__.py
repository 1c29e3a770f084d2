"""Checks what clients send. It may use `files`, `schema` and `values`."""
