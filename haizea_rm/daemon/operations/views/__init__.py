"""Leases and hosts as clients see them. It may use `daemon.services` and all below it."""
