"""The disk from which cloud-init's NoCloud source configures a guest."""

import io
import json
from functools import lru_cache

import yaml
from pycdlib.pycdlib import PyCdlib

from haizea_rm.drivers.group import Group, vm_name
from haizea_rm.drivers.interface import Guest


def seed_disk(guest: Guest, instance_id: str) -> bytes:
    meta_data = {
        "instance-id": instance_id,
        "local-hostname": vm_name(guest.lease_id, guest.vm_id),
        "public-keys": guest.request.ssh_key.splitlines(),
        "lease": guest.lease_id,
        "vm": guest.vm_id,
        "role": guest.role.name,
    }
    files = {
        "meta-data": f"{yaml.safe_dump(meta_data, width=2**31)}members: {_members(guest.group)}\n",
        "user-data": guest.request.user_data,
    }
    iso = PyCdlib()
    iso.new(vol_ident="CIDATA", joliet=3, rock_ridge="1.09")
    for name, text in files.items():
        data, short_name = text.encode(), name.replace("-", "").upper()
        iso.add_fp(io.BytesIO(data), len(data), f"/{short_name}.;1", rr_name=name, joliet_path=f"/{name}")
    disk = io.BytesIO()
    iso.write_fp(disk)
    iso.close()
    return disk.getvalue()


@lru_cache(maxsize=4)
def _members(group: Group | None) -> str:
    """As JSON, which is YAML too, and far quicker to write."""
    return json.dumps([member._asdict() for member in group.members] if group else [], ensure_ascii=False)
