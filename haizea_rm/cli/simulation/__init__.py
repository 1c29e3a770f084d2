"""The commands for simulations and their workloads. They may use the helpers in `cli`."""
