"""How far a process's resident memory rises, from Linux's high-water mark."""

import re
from pathlib import Path


class PeakMemory:
    """Measures from the moment that it is made."""

    def __init__(self, pid: int) -> None:
        self._proc = Path("/proc", str(pid))
        # 5 lowers the high-water mark to the present size: see proc_pid_clear_refs(5).
        (self._proc / "clear_refs").write_text("5")
        self.start_mib = self._status_mib("VmRSS")

    def rise_mib(self) -> float:
        return self._status_mib("VmHWM") - self.start_mib

    def _status_mib(self, field: str) -> float:
        (kib,) = re.findall(rf"^{field}:\s*(\d+) kB", (self._proc / "status").read_text(), re.MULTILINE)
        return int(kib) / 1024
