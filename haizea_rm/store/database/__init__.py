"""Opens SQLite and PostgreSQL, and runs transactions. Of the store, it may use only `codec`."""
