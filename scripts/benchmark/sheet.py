"""The comparison as it is read back from a run's JSON, for the table and the chart."""

from dataclasses import dataclass
from typing import Any

SPEED, PER_SECOND = "MiB/s", "per second"
CPU_PER_GIB, CPU_EACH, MEMORY = "CPU s/GiB", "CPU us each", "peak MiB"
OVER_PEERS, OF_PIPE = "vs best peer", "vs pipe"

Json = dict[str, Any]


@dataclass(frozen=True)
class Workload:
    name: str
    by_unit: dict[str, Json]  # its figures

    @property
    def rate(self) -> Json:
        return self.by_unit.get(SPEED) or self.by_unit[PER_SECOND]

    def median(self, unit: str, column: str) -> float:
        return float(self.by_unit[unit]["values"][column]["median"])

    def why_missing(self, column: str) -> str:
        return str(self.rate["missing"].get(column, "not run"))


def sections(run: Json) -> dict[str, list[Workload]]:
    def workload(name: str) -> Workload:
        return Workload(name, {one["unit"]: one for one in run["figures"] if one["name"] == name})

    return {
        title: [workload(name) for name in names]
        for title, names in run["comparison"]["sections"].items()
    }


def host(run: Json) -> str:
    return "{cores} cores of {cpu}, Linux {kernel}, {file_system}".format_map(run["machine"])


def versions(run: Json) -> str:
    return ", ".join(f"{name} {version}" for name, version in run["versions"].items() if version)
