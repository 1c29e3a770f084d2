"""Checks the set-up, puts the daemon together and runs it. It may use all of the daemon."""
