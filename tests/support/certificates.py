"""A throw-away certificate authority."""

import trustme


class Authority:
    """Signs through an intermediate, so a client that trusts `file` needs the whole chain."""

    def __init__(self, folder):
        self._folder = folder
        root = trustme.CA()
        self._signer = root.create_child_ca()
        folder.mkdir(exist_ok=True)
        self.file = folder / "ca.pem"
        root.cert_pem.write_to_path(self.file)

    def issue(self, *names, **options):
        """The configuration's `tls`."""
        issued = self._signer.issue_cert(*(names or ["127.0.0.1"]), **options)
        certificate, key = self._folder / "chain.pem", self._folder / "key.pem"
        certificate.write_bytes(b"".join(part.bytes() for part in issued.cert_chain_pems))
        issued.private_key_pem.write_to_path(key)
        return {"certificate": str(certificate), "key": str(key)}
