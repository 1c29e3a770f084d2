from datetime import timedelta


class office_hours:  # noqa: N801 - the class's name is the plugin's
    properties_validation = "opens=[01]?[0-9]|2[0-3];closes=[01]?[0-9]|2[0-4];max_nodes=[0-9]{1,9}"

    def do_admit(self, hosts, vm, args):
        """Keeps leases of over max_nodes VMs out of office hours, unless they can be preempted."""
        opens, closes = int(args.get("opens", 9)), int(args.get("closes", 17))
        most = int(args.get("max_nodes", 2))
        if vm.preemptible or vm.numnodes <= most:
            return True
        rule = f"on weekdays from {opens}:00 to {closes}:00, only preemptible leases may have over {most} VMs"
        if vm.start is None:  # queued work may start at any time
            return rule
        end = vm.deadline.timestamp() if vm.deadline else vm.start.timestamp() + vm.duration
        midnight = vm.start.replace(hour=0, minute=0, second=0)
        for day in (midnight + timedelta(days=days) for days in range(8)):
            opening, closing = day + timedelta(hours=opens), day + timedelta(hours=closes)
            if day.weekday() < 5 and vm.start < closing and opening.timestamp() < end:
                return rule
        return True
