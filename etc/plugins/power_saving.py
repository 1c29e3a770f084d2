class power_saving:  # noqa: N801 - the class's name is the plugin's
    def do_score(self, hosts, vm, args):
        """Prefers the fullest hosts, so that the others stay idle and can sleep."""
        return [(host, 1 - host.load) for host in hosts]
