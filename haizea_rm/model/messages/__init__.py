"""What goes into the scheduler and comes out of it. It may use the rest of `model`."""
