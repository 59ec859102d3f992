"""Certificates in files, as an operator has them."""

from pathlib import Path

import trustme


class Certificates:
    """One process's files: its certificate, its key, and the authorities that it trusts."""

    def __init__(self, directory: Path, authority: trustme.CA, name: str = "127.0.0.1") -> None:
        directory.mkdir()
        self.cert, self.key, self.ca = (directory / f"{part}.pem" for part in ["cert", "key", "ca"])
        self.issue(authority, name)
        self.trust(authority)

    def issue(self, authority: trustme.CA, name: str = "127.0.0.1") -> None:
        issued = authority.issue_cert(name)
        self.cert.write_bytes(b"".join(link.bytes() for link in issued.cert_chain_pems))
        self.key.write_bytes(issued.private_key_pem.bytes())

    def trust(self, *authorities: trustme.CA) -> None:
        self.ca.write_bytes(b"".join(authority.cert_pem.bytes() for authority in authorities))

    @property
    def https_env(self) -> dict[str, str]:
        return {"VARVE_TLS_CERT": str(self.cert), "VARVE_TLS_KEY": str(self.key)}

    @property
    def grpc_env(self) -> dict[str, str]:
        return {f"VARVE_GRPC_TLS_{path.stem.upper()}": str(path) for path in [self.cert, self.key, self.ca]}
