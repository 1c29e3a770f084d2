"""What stops a start: an unsafe configuration, and TLS files that cannot be used."""

from pathlib import Path

import pytest
import yaml
from cryptography.hazmat.primitives import serialization

from haizea_rm.daemon.app.safety import require_safe
from haizea_rm.daemon.http.tls import load_identity
from haizea_rm.formats.config.file import load_config
from haizea_rm.model.errors import InputError
from tests.support.certificates import Authority

FILES = {"certificate": "chain.pem", "key": "key.pem"}
REAL = {"type": "command", "start": ["true"], "stop": ["true"]}


@pytest.fixture
def config(tmp_path):
    def load(**keys):
        (tmp_path / "site.yaml").write_text(yaml.safe_dump(keys))
        return load_config(tmp_path / "site.yaml")

    return load


@pytest.mark.parametrize(
    ("unsafe", "advice", "mended"),
    [
        ({"driver": REAL}, "auth: tokens", {"auth": "tokens"}),
        ({"listen": "0.0.0.0"}, "auth: tokens.*tls", {"auth": "tokens", "tls": FILES}),
        ({"listen": "0.0.0.0"}, "127.0.0.1", {"listen": "127.0.0.2"}),
        ({"listen": "[::]", "tls": FILES}, "auth: tokens", {"listen": "[::1]"}),
        ({"listen": "192.0.2.1", "auth": "tokens"}, "tls: proxy", {"tls": "proxy"}),
        ({"listen": "localhost", "tls": "proxy"}, "auth: tokens", {"auth": "tokens"}),
    ],
)
def test_an_unsafe_set_up_is_told_how_to_mend_it(config, unsafe, advice, mended):
    with pytest.raises(InputError, match=f"unsafe set-up.*{advice}"):
        require_safe(config(**unsafe))
    require_safe(config(**unsafe | mended))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"certificate": "none.pem"}, "tls.certificate: .*none.pem: cannot be read"),
        ({"key": "other"}, "tls.key: .*other: cannot be read"),
        ({"certificate": "key.pem"}, "holds no certificate"),
        ({"key": "chain.pem"}, "holds no private key"),
        ({"key": "other/key.pem"}, "is not the key of"),
        ({"key": "locked.pem"}, "has a passphrase"),
    ],
)
def test_tls_files_that_cannot_be_used(config, authority, tmp_path, files, message):
    key = serialization.load_pem_private_key(Path(authority.issue()["key"]).read_bytes(), None)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (tmp_path / "locked.pem").write_bytes(
        key.private_bytes(*form, serialization.BestAvailableEncryption(b"x"))
    )
    Authority(tmp_path / "other").issue()
    with pytest.raises(InputError, match=message):
        load_identity(config(tls=FILES | files))
