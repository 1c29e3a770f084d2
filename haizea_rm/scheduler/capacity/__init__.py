"""What the hosts have, and what is allocated on them when. It may use only `model`."""
