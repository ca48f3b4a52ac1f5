"""Prints figures as they come, and judges them."""

import re
from dataclasses import dataclass, field


@dataclass
class Report:
    only: str
    repeats: int
    with_peers: bool
    met: int = 0
    missed: list[str] = field(default_factory=list)
    _row: str = ""

    def wants(self, name: str) -> bool:
        return re.search(self.only, name, re.IGNORECASE) is not None

    def heading(self, row: str, text: str) -> None:
        self._row = row
        print(f"\n{row}: {text.splitlines()[0]}", flush=True)

    def figure(self, title: str, value: object) -> None:
        print(f"  {title:<46}{value}", flush=True)

    def at_least(self, title: str, value: float, target: float, unit: str = "×") -> None:
        self._judge(title, f"{value:7.2f} {unit}, at least {target:g}", value >= target)

    def at_most(
        self, title: str, value: float, target: float, unit: str = "×", detail: str = ""
    ) -> None:
        self._judge(title, f"{value:7.2f} {unit}, at most {target:g}", value <= target, detail)

    def _judge(self, title: str, text: str, is_met: bool, detail: str = "") -> None:
        self.figure(title, f"{text:<28}{'met' if is_met else 'MISSED':<8}{detail}".rstrip())
        if is_met:
            self.met += 1
        else:
            self.missed.append(f"{self._row}: {title}: {text.strip()}")

    def fail(self, title: str, cause: object) -> None:
        self.figure(title, f"NOT MEASURED: {cause}")
        self.missed.append(f"{self._row}: {title}: not measured")

    def sum_up(self, seconds: float) -> None:
        print(f"\n{self.met} met and {len(self.missed)} missed, in {seconds:.0f} s.")
        for line in self.missed:
            print(f"  {line}")
