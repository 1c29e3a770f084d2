"""The queries for each kind of record. It may use `database` and `codec`."""
