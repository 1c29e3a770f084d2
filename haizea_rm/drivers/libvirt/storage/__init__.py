"""Images and disks, in the repository and on hosts. It may use `connection` and all below it."""
