"""The commands that keep Haizea's names. They may use the other commands."""
