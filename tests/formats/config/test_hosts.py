import pytest

from haizea_rm.formats.config.file import parse_config
from haizea_rm.formats.values import hostnames
from haizea_rm.model.errors import InputError


def test_all_groups_are_counted_before_any_host_is_named(monkeypatch, tmp_path):
    monkeypatch.delattr(hostnames, "_expand")
    groups = [{"name": "a[1-99999]"}, {}, {"name": "b"}, {"name": "c"}]
    with pytest.raises(InputError, match=r"hosts\W+[23]\W+name: 'b' takes the site past the limit"):
        parse_config({"hosts": groups}, tmp_path)
