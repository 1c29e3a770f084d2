"""What acts on hosts."""
