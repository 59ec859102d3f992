"""The single-process deployment: `varve serve`."""

import re

from harness.lake import Lake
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

    def exports(self) -> dict[str, str]:
        """The variables that a first start with no admin key tells the user to export."""
        self.process.wait_until("to print keys", lambda: "VARVE_SECRET_ACCESS_KEY=" in self.process.stdout())
        return dict(re.findall(r"^\s*export (VARVE_\w+)=(\S+)$", self.process.stdout(), re.MULTILINE))
