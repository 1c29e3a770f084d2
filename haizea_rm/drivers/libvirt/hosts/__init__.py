"""Work on a host as a whole. It may use `vms` and all below it."""
