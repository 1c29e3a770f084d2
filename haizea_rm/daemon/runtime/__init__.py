"""What the process needs to run: its clock, timers and log. It uses no other part of the daemon."""
