"""A process's metrics port, and a real Prometheus that scrapes several."""

import json
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

from harness import environment
from harness.ports import free_address
from harness.process import Process
from harness.rest import http, status_of
from harness.sandbox import Sandbox


class MetricsPort:
    """Gives a process one, from its next start."""

    def __init__(self, process: Process | None = None) -> None:
        self.address = free_address()
        self.flags = ["--metrics-listen", self.address]
        if process:
            process.command += self.flags

    def is_ready(self) -> bool:
        return status_of(self.address, "/_ready") == 200

    def text(self) -> str:
        response = http.request("GET", f"http://{self.address}/metrics")
        assert response.status == 200, response.data
        return response.data.decode()

    def samples(self) -> list[Any]:
        return [sample for family in text_string_to_metric_families(self.text()) for sample in family.samples]

    def sum(self, name: str, /, **labels: str) -> float:
        """Of the samples that have these labels."""
        wanted = (one for one in self.samples() if one.name == name and labels.items() <= one.labels.items())
        return float(sum(sample.value for sample in wanted))


class Prometheus:
    def __init__(self, sandbox: Sandbox, jobs: dict[str, list[MetricsPort]]) -> None:
        self._address = free_address()
        scrapes = [
            {"job_name": job, "static_configs": [{"targets": [port.address for port in ports]}]}
            for job, ports in jobs.items()
        ]
        config = {"global": {"scrape_interval": "1s"}, "scrape_configs": scrapes}
        (sandbox.directory / "prometheus.yml").write_text(json.dumps(config))
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=samples", f"--web.listen-address={self._address}"]
        process = sandbox.add_dependency("prometheus", [environment.prometheus_binary(), *flags], {})
        process.start()
        process.wait_until("to be ready", lambda: status_of(self._address, "/-/ready") == 200)

    def query(self, expression: str) -> list[Any]:
        answer = http.request("GET", f"http://{self._address}/api/v1/query", fields={"query": expression}).json()
        assert answer["status"] == "success", (expression, answer)
        return list(answer["data"]["result"])
