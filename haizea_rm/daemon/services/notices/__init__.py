"""Tells people what happens to leases, by webhook and by e-mail."""
