"""The leases, and the indexes derived from them. It may use `placement`, `capacity` and `images`."""
