"""Takes leases through their states, and through failures. It may use `admission` and all below it."""
