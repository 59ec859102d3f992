"""The replicated deployment: three nodes and two gateways over MinIO."""

from collections.abc import Sequence

from harness.lake import Lake
from harness.minio import Minio
from harness.nodes import Nodes
from harness.operator import CLUSTER_ENV, Operator
from harness.sandbox import Sandbox
from harness.serve import ADMIN, ADMIN_ENV

ENCRYPTION_ENV = {"VARVE_ENCRYPTION_SECRET": "test-encryption-secret-0123456789abcdef"}


class Cluster(Nodes):
    def __init__(
        self, sandbox: Sandbox, minio: Minio, node_flags: Sequence[str] = (), gateway_flags: Sequence[str] = ()
    ) -> None:
        super().__init__(sandbox, flags=node_flags)
        self._minio = minio
        self.blockstore = minio.new_blockstore()
        self.gateway_env = CLUSTER_ENV | ENCRYPTION_ENV | ADMIN_ENV | minio.env
        for _ in range(2):
            self.add_gateway(self.blockstore, self.gateway_env, gateway_flags)
        self.lake = Lake(list(self.gateways), ADMIN, f"{self.blockstore}/")
        self.start()

    @property
    def operator(self) -> Operator:
        return super().operator.with_env(self._minio.env)
