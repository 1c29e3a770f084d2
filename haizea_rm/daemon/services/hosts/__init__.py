"""Finds out whether real hosts answer, and whether they run what the store says. It may use `engine`."""
