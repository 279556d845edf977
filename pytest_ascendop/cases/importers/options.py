"""What an import is asked to do."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from ...text.wording import relative


@dataclass(frozen=True)
class Options:
    source: Path
    target: Path
    golden: Path | None = None
    """A TTK golden.py, or its folder, where it is not in the usual place."""
    close: bool = False
    """Whether TTK's tolerance columns judge the cases."""

    def address(self, file: Path, function: str) -> str:
        return f"{relative(file, self.target.parent)}:{function}"
