"""The commands with which operators set up and run a site. They may use the helpers in `cli`."""
