"""What runs on a host that lends: it measures, decides what to lend, and reports."""
