"""Chooses hosts for VMs, and the victims to preempt. It may use `capacity`."""
