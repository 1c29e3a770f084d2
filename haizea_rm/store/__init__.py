"""Leases and their history on disk."""
