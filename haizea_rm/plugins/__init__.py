"""A site's own rules, run in worker processes. Every call here blocks: the daemon makes them in threads."""
