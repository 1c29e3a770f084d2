"""What /metrics tells Prometheus."""
