import math


class power_saving:  # noqa: N801 - the class's name is the plugin's
    def do_score(self, hosts, vm, args):
        """Prefers the fullest hosts, so that the others stay idle and can sleep."""
        return [(host, 100 - math.ceil(100 * host.load)) for host in hosts]
