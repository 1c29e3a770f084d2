"""Work on one VM. It may use `isolation` and all below it."""
