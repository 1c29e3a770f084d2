"""Counts what users have used, and checks their quotas. It may use `engine` and `runtime`."""
