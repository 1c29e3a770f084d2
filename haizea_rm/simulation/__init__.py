"""Workloads replayed through the scheduler on a virtual clock."""
