import pytest

from haizea_rm.formats.config.file import load_config
from haizea_rm.model.errors import InputError


@pytest.mark.parametrize(
    ("quotas", "cause"),
    [
        ("{max_nodes: 8}", "quotas.max_nodes: unknown key"),
        ("{default: {max_node: 8}}", "quotas.default.max_node: .*'max_nodes'"),
        ("{default: {node_hours_per_week: -1}}", "quotas.default.node_hours_per_week: "),
        ("{users: [ci]}", "quotas.users: expected names"),
        ("{users: {ci: 32}}", "quotas.users.ci: expected keys"),
        ("{users: {ci: {max_ahead: 1y}}}", "quotas.users.ci.max_ahead: "),
        ("{users: {ci: {}, CI: {}}}", "twice"),
        ("{users: {'s*': {max_nodes: 1}}}", r"quotas.users.s\*: 's\*' cannot be a user's name"),
        ("{users: {'ana, bo': {}}}", "cannot be a user's name"),
        ("{users: {'': {}}}", "cannot be a user's name"),
    ],
)
def test_a_bad_quota_names_its_line_and_key(tmp_path, quotas, cause):
    path = tmp_path / "haizea.yaml"
    path.write_text(f"auth: none\nquotas: {quotas}\n")
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        load_config(path)
