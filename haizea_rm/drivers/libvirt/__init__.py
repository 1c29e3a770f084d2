"""The libvirt driver: real VMs. Only `config` and `settings` can be imported without its extra."""
