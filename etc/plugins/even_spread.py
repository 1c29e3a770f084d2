class even_spread:  # noqa: N801 - the class's name is the plugin's
    def do_score(self, hosts, vm, args):
        """Prefers the least loaded hosts, and keeps a lease's VMs apart."""
        vm.spread = True
        if not vm.queued:
            return [(host, host.load) for host in hosts]
        # The VMs ahead in the queue will take the emptiest hosts, so begin after those.
        hosts.sort(key=lambda host: host.load)
        return [(host, (place - vm.queued) % len(hosts)) for place, host in enumerate(hosts)]
