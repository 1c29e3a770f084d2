"""Translates between HTTP and the operations. It may use `operations` and all below it."""
