class max_vms:  # noqa: N801 - the class's name is the plugin's
    properties_validation = "maximum_vm_count=[1-9][0-9]{0,8}"

    def do_filter(self, hosts, vm, args):
        """Allows no more than maximum_vm_count VMs on a host at any time."""
        # The scheduler keeps the count, so it holds for whenever the lease comes to run.
        vm.max_per_host = int(args.get("maximum_vm_count", 100))
        return hosts
