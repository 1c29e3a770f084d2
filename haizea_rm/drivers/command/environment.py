"""What a command is told. The names follow a request's keys."""

from secrets import token_hex

from haizea_rm.drivers.group import vm_name
from haizea_rm.drivers.interface import VmSpec
from haizea_rm.model.hosts import Host


def about_host(host: Host, **more: object) -> dict[str, str]:
    fields = {"host": host.name, "lease": "", "vm": "", **more}
    return {f"HAIZEA_{name.upper()}": _text(value) for name, value in fields.items()}


def about_vm(spec: VmSpec) -> dict[str, str]:
    request, role, name = spec.request, spec.role, vm_name(spec.lease_id, spec.vm_id)
    fields = request.plain_fields() | {
        "lease": spec.lease_id,
        "vm": spec.vm_id,
        "vm_name": name,
        "source": spec.source.name if spec.source else "",
        "type": request.type,
        "owner": request.owner,
        "duration": request.duration,
        "numnodes": request.numnodes,
        "preemptible": request.preemptible,
        "role": role.name,
        "cpu": f"{role.size.cores:.2f}".rstrip("0").rstrip("."),
        "mem": role.size.mem,
        "resources": ",".join(f"{name}={amount}" for name, amount in role.size.extra),
        "tags": ",".join(sorted(role.tags)),
        "vmimage": role.image or request.image,
        "vmimagesize": role.image_size or request.image_size,
        "ssh_key": request.ssh_key,
        "user_data_file": "",
        "members_file": "",
        "keep_disk": spec.keep_disk,
        # A requeue, or a restored state, starts a VM of the same name again.
        "keep_as": f"{name}-kept-{token_hex(4)}" if spec.keep_disk else "",
    }
    return about_host(spec.host, **fields)


def _text(value: object) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
