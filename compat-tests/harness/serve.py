"""The single-process deployment: `varve serve`."""

import re

from harness.lake import Lake
from harness.operator import CLUSTER_ENV, Operator
from harness.ports import free_address
from harness.rest import status_of
from harness.s3 import Keys
from harness.sandbox import Sandbox

ADMIN = Keys("AKIAVARVETESTADMIN00", "test/secret+for/the/first/admin/00000000")
ADMIN_ENV = {"VARVE_ADMIN_ACCESS_KEY_ID": ADMIN.id, "VARVE_ADMIN_SECRET_ACCESS_KEY": ADMIN.secret}


class Serve:
    def __init__(self, sandbox: Sandbox, *flags: str, env: dict[str, str] = ADMIN_ENV, name: str = "serve") -> None:
        self.address = free_address()
        self.data_dir = sandbox.directory / f"{name}-data"
        self.blockstore = f"file://{self.data_dir}/blockstore"
        arguments = ["serve", "--data-dir", str(self.data_dir), "--listen", self.address, *flags]
        self.process = sandbox.add_varve(name, arguments, env)
        self.gateways = {self.address: self.process}
        self.lake = Lake([self.address], ADMIN, "local://")
        self.start()

    def start(self) -> None:
        self.process.start()
        self.process.wait_until("to be ready", lambda: status_of(self.address, "/_ready") == 200)

    def kill(self) -> None:
        self.process.kill()

    def encryption_env(self) -> dict[str, str]:
        """The secret that the first start generated, for whatever is to use this data next."""
        return {"VARVE_ENCRYPTION_SECRET": (self.data_dir / "encryption-secret").read_text()}

    def exports(self) -> dict[str, str]:
        """The variables that a first start with no admin key tells the user to export."""
        self.process.wait_until("to print keys", lambda: "VARVE_SECRET_ACCESS_KEY=" in self.process.stdout())
        return dict(re.findall(r"^\s*export (VARVE_\w+)=(\S+)$", self.process.stdout(), re.MULTILINE))


class OperatedServe(Serve):
    """One that answers an operator while it runs."""

    def __init__(self, sandbox: Sandbox, *flags: str, name: str = "serve") -> None:
        address = free_address()
        super().__init__(sandbox, "--admin-listen", address, *flags, env=ADMIN_ENV | CLUSTER_ENV, name=name)
        self.operator = Operator(sandbox, CLUSTER_ENV | {"VARVE_NODES": address})
