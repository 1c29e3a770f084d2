"""`python -m haizea_rm` is the `haizea` command."""

from haizea_rm.cli.main import haizea

haizea(prog_name="haizea")
