"""What clients can ask of the daemon, and who may ask it. It may use `services` and all below it."""
