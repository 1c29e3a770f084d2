class vm_balance:  # noqa: N801 - the class's name is the plugin's
    properties_validation = "maximum_vm_count=[0-9]{1,9}"

    def do_balance(self, hosts, args):
        """Moves a VM from a host with over maximum_vm_count to one with at least two fewer."""
        most = int(args.get("maximum_vm_count", 1))
        counts = {host: len(host.vms) for host in hosts}
        emptiest_first = sorted((host for host in hosts if host.state == "up"), key=counts.get)
        for host in sorted(hosts, key=counts.get, reverse=True):
            emptier = [other for other in emptiest_first if counts[other] + 2 <= counts[host]]
            if counts[host] <= most or not emptier:
                break
            for vm in sorted(host.vms, key=lambda vm: vm.mem):  # the smallest moves fastest
                destinations = [other for other in emptier if vm.may_move_to(other)]
                if destinations:
                    return vm, destinations
        return "", []
