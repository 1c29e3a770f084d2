"""The commands that book, change and show leases. They may use the helpers in `cli`."""
