"""What Haizea 1.0 and 1.1 had that the daemon otherwise lacks."""
