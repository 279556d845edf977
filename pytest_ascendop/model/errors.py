"""The errors that stop a case."""

from __future__ import annotations

from .words import Stage


class AscendError(ValueError):
    """Something could not be read or run. The message is complete without a traceback."""

    def __init__(self, message: str, stage: Stage | str = Stage.CASE) -> None:
        super().__init__(message)
        self.stage = str(stage)


class OperatorError(AscendError):
    """An emulated operator refuses its arguments, as the vendor's would."""

    def __init__(self, message: str, stage: Stage = Stage.KERNEL) -> None:
        super().__init__(message, stage)


class TilingError(OperatorError):
    """The tiling breaks a TCubeTiling constraint."""


class DebugAssertion(OperatorError):
    """An assertion that the vendor's CPU debug build has and the NPU build lacks."""
