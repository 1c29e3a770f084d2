"""What the configuration tells each part, as plain values. It uses nothing outside itself."""
