"""Capacity that hosts lend: their offers, the accounts kept of them, and the status of all hosts."""
