"""Reads the files that describe many runs: ours, and Haizea's. It may use all of `formats`."""
