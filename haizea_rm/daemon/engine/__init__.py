"""Runs the scheduler against the store and the driver. It may use `runtime`."""
