"""The plain data that flows from a case file to a report, and the errors that stop it."""

from .case import DEFAULT_SEED, DEFAULT_SOC, Case, TensorSpec
from .errors import AscendError, DebugAssertion, OperatorError, TilingError
from .launch import Launch, Settings
from .results import WEAK_NOTE, Finding, Result, Verdict, unstarted
from .words import FAILING, Json, Overflow, Role, Shape, Stage, Status, Word

__all__ = [
    "DEFAULT_SEED",
    "DEFAULT_SOC",
    "FAILING",
    "WEAK_NOTE",
    "AscendError",
    "Case",
    "DebugAssertion",
    "Finding",
    "Json",
    "Launch",
    "OperatorError",
    "Overflow",
    "Result",
    "Role",
    "Settings",
    "Shape",
    "Stage",
    "Status",
    "TensorSpec",
    "TilingError",
    "Verdict",
    "Word",
    "unstarted",
]
