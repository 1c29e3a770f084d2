"""The simulated driver: hosts that do nothing but take their time."""
