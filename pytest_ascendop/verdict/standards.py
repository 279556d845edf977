"""Other people's rules, for reviewers who require them. docs/rules.md gives the source and reading of each."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..model import AscendError, Stage
from ..tensors.arrays import rms
from ..tensors.dtypes import Array, DType
from ..tensors.rounding import ulp, widen
from .comparison import Comparison, float_distance
from .ruling import Ruling, every_element, share

_EPSILON = 1e-7

# (rtol, atol)
_ASSERT_CLOSE = {
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
}
# (rtol, atol, cap)
_MIXED = {
    "float16": (2.0**-9, 2.0**-9, 0.1),
    "bfloat16": (2.0**-6, 2.0**-6, 1.0),
    "float32": (2.0**-10, 2.0**-16, 0.01),
    "float8_e4m3fn": (2.0**-2, 2.0**-4, 1.0),
    "float8_e5m2": (2.0**-1, 2.0**-3, 0.1),
}
# (relative threshold T, small-value bound S, small-value error E)
_RELATIVE = {
    "float16": (2.0**-10, 2.0**-11, 2.0**-16),
    "bfloat16": (2.0**-7, 2.0**-8, 2.0**-16),
    "float32": (2.0**-13, 2.0**-14, 2.0**-30),
    "float8_e4m3fn": (2.0**-3, 2.0**-4, 2.0**-6),
    "float8_e5m2": (2.0**-2, 2.0**-3, 2.0**-5),
}
_HF32_MIXED = (2.0**-9, 2.0**-10, 0.1)
_HF32_RELATIVE = (2.0**-11, 2.0**-12, 2.0**-28)
# The greatest ratios of (MARE, MERE, RMSE) to the benchmark's.
LEVELS = {"L0": (10, 2, 2), "L1": (5, 1.5, 1.5), "L2": (2, 1.2, 1.2)}

Triple = tuple[float, float, float]


def _column(table: dict[str, Triple], hf32: Triple, comparison: Comparison) -> Triple:
    if comparison.uses_hf32 and comparison.dtype.name == "float32":
        return hf32
    return table.get(comparison.dtype.name, table["float32"])


def _size(values: Array) -> Array:
    wide = widen(values)
    return np.where(np.isfinite(wide), np.abs(wide), 0)


def _against_stored_golden(comparison: Comparison) -> tuple[Array, Array]:
    """The error from, and size of, the golden as a file in the output's dtype would hold it."""
    golden = comparison.rounded(comparison.unwidened_expected)
    return comparison.errors_from(golden).whole, _size(golden)


def _exempting(ruling: Ruling, allowed: float) -> Ruling:
    count = int(np.count_nonzero(ruling.wrong))
    total = ruling.wrong.size
    if count <= allowed * total * (1 + 1e-12):
        return replace(ruling, reason=None)
    return replace(ruling, reason=f"{ruling.reason}; {100 * allowed:.3g}% may be") if allowed else ruling


def _failing(ruling: Ruling, wrong: Array, complaint: str) -> Ruling:
    if not wrong.any():
        return ruling
    reason = ruling.reason or f"{share(int(np.count_nonzero(wrong)), wrong.size)} {complaint}"
    return replace(ruling, reason=reason, wrong=ruling.wrong | wrong)


def refusing_non_finite(comparison: Comparison, ruling: Ruling) -> Ruling:
    """No rule's allowance for outliers, or its averaging, extends to a stray NaN or infinity."""
    stray = np.isinf(ruling.error) | (ruling.wrong & ~np.isfinite(comparison.wide_actual))
    return _failing(ruling, stray, "disagree on NaN or infinity")


def exact(comparison: Comparison) -> Ruling:
    error, _ = _against_stored_golden(comparison)
    return every_element(error, np.zeros(error.shape), "differ")


def allclose(comparison: Comparison, rtol: float | None = None, atol: float | None = None) -> Ruling:
    usual_rtol, usual_atol = _ASSERT_CLOSE.get(comparison.dtype.name, (0, 0))
    error, size = _against_stored_golden(comparison)
    return every_element(error, (usual_atol if atol is None else atol) + (usual_rtol if rtol is None else rtol) * size)


def error_ratio(comparison: Comparison, rtol: float = 1e-6, atol: float = 1e-9, error_tol: float = 1e-4) -> Ruling:
    return _exempting(allclose(comparison, rtol, atol), error_tol)


def mixed_tolerance(
    comparison: Comparison,
    rtol: float | None = None,
    atol: float | None = None,
    cap: float | None = None,
    min_match: float = 0.99,
) -> Ruling:
    if not comparison.dtype.is_float:
        return exact(comparison)
    usual = _column(_MIXED, _HF32_MIXED, comparison)
    rtol, atol, cap = (u if given is None else given for given, u in zip((rtol, atol, cap), usual, strict=True))
    matches = every_element(comparison.error, atol + rtol * np.abs(comparison.finite_expected))
    over_cap = comparison.error > np.maximum(cap, 32 * ulp(comparison.finite_expected, comparison.dtype))
    return _failing(_exempting(matches, 1 - min_match), over_cap, f"are past the cap of {cap:g} or 32 ulp")


def _mean_and_max(values: Array) -> tuple[float, float]:
    return (float(values.mean()), float(values.max())) if values.size else (0.0, 0.0)


def mere_mare(comparison: Comparison, threshold: float | None = None) -> Ruling:
    if not comparison.dtype.is_float:
        return exact(comparison)
    threshold = _column(_RELATIVE, _HF32_RELATIVE, comparison)[0] if threshold is None else threshold
    error, size = _against_stored_golden(comparison)
    relative = error / (size + _EPSILON)
    mere, mare = _mean_and_max(relative)
    ruling = every_element(error, 10 * threshold * (size + _EPSILON))
    if mere < threshold and mare < 10 * threshold:
        return replace(ruling, reason=None)
    reason = f"MERE is {mere:.3g} (must be under {threshold:.3g}) and MARE {mare:.3g} (under {10 * threshold:.3g})"
    return replace(ruling, reason=reason, wrong=relative >= threshold * (10 if mare >= 10 * threshold else 1))


def _benchmark_error(comparison: Comparison, dtype: DType) -> tuple[Array, Array]:
    """The benchmark's error, and where it has the same NaN or infinity as the kernel."""
    given = comparison.oracle.in_float32[comparison.name] if comparison.benchmark is None else comparison.benchmark
    benchmark = widen(comparison.rounded(given.reshape(comparison.actual.shape)))
    error = float_distance(benchmark, comparison.expected, dtype, comparison.overflow).whole
    usable = np.isfinite(error)
    if rms(error[usable]) > max(0.25 * rms(comparison.finite_expected[usable]), dtype.tiny) or not usable.any():
        raise AscendError(
            f"the benchmark's {comparison.name} is far from the reference, so anything would match its accuracy",
            Stage.BENCHMARK,
        )
    same = (benchmark == comparison.wide_actual) | (np.isnan(benchmark) & np.isnan(comparison.wide_actual))
    return error, same & ~np.isfinite(benchmark)


def double_benchmark(comparison: Comparison, level: str = "L1") -> Ruling:
    if not comparison.dtype.is_float or not comparison.actual.size:
        steps = 1.0 if comparison.oracle.has_floats and comparison.dtype.name != "bool" else 0.0
        return every_element(comparison.error, np.full(comparison.error.shape, steps))
    _, small, small_error = _column(_RELATIVE, _HF32_RELATIVE, comparison)
    theirs, shared = _benchmark_error(comparison, comparison.dtype)
    ours = np.where(shared, 0, comparison.error)
    size = np.abs(comparison.finite_expected)
    theirs = np.where(np.isfinite(theirs), theirs, 0)
    finite = np.isfinite(comparison.expected)
    normal = finite & (size >= small)
    is_small = finite & (size < small)

    def figures(error: Array) -> Triple:
        mere, mare = _mean_and_max(error[normal] / (size[normal] + _EPSILON))
        return mare, mere, rms(error[normal])

    floors = [max(figure, small) for figure in figures(theirs)]
    complaints = [
        f"{name} is {figure / floor:.3g} times the benchmark's (at most {most})"
        for name, figure, floor, most in zip(
            ("MARE", "MERE", "RMSE"), figures(ours), floors, LEVELS[level], strict=True
        )
        if not figure / floor <= most
    ]
    mine, allowed = (int(np.count_nonzero(is_small & (error > small_error))) for error in (ours, theirs))
    if mine > 2 * max(allowed, 1):
        complaints.append(f"{mine:,} small values are off, against the benchmark's {allowed:,} (at most twice)")
    tolerance = np.where(is_small, small_error, LEVELS[level][0] * floors[0] * size)
    ruling = every_element(ours, tolerance)
    wrong = ours > theirs if complaints and ruling.passed else ruling.wrong
    return replace(ruling, reason="; ".join(complaints) or None, wrong=wrong)


def msopst(comparison: Comparison, threshold: float = 0.01, ratio: float = 0.05) -> Ruling:
    error, size = _against_stored_golden(comparison)
    floor = 2.0**-14 / threshold if threshold else 0.0
    scale = np.maximum(np.maximum(size, _size(comparison.actual)), floor) + 1e-9
    ruling = every_element(error, np.maximum(np.nextafter(threshold, 0), threshold * scale))
    gross = ruling.wrong & (error / scale >= 0.1)
    return _failing(_exempting(ruling, ratio), gross, "are off by 10% or more")


def global_limit(comparison: Comparison, factor: float = 10.0, floor: float = 1e-3) -> Ruling:
    single = comparison.expected
    measured = 0.0
    if comparison.oracle.function is not None:
        single = widen(comparison.oracle.in_float32[comparison.name]).reshape(single.shape)
        measured = float(_size(single - comparison.expected).max(initial=0))
    threshold = max(factor * measured, floor)
    error = comparison.errors_from(single).whole
    return every_element(error, np.full(error.shape, np.nextafter(threshold, 0)), f"are off by {threshold:.3g} or more")
