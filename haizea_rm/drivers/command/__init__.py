"""The operator's own programs, for bare metal or any other hypervisor."""
