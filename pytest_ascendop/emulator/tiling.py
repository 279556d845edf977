"""TCubeTiling: its fields, what it asks of each buffer, and the constraints on it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ..model import AscendError
from ..tensors.arrays import ceil_div, ceil_to
from ..text.wording import brief, suggestion
from .socs import Soc
from .template import Template

Tiling = Mapping[str, int]

FIELDS = (
    *"usedCoreNum M N Ka Kb singleCoreM singleCoreN singleCoreK baseM baseN baseK".split(),
    *"depthA1 depthB1 stepM stepN isBias transLength iterateOrder".split(),
    *"shareMode shareL1Size shareL0CSize shareUbSize batchM batchN singleBatchM singleBatchN".split(),
    *"stepKa stepKb depthAL1CacheUB depthBL1CacheUB dbL0A dbL0B dbL0C".split(),
    *(f"{side}LayoutInfo{axis}" for side in "AB" for axis in "BSNGD"),
    *(f"CLayoutInfo{axis}" for axis in ("B", "S1", "N", "G", "S2")),
    "BatchNum",
    "reserved",
)
"""In the order of the 200-byte structure."""

ALIASES = {
    "usedL1Size": "shareL1Size",
    "usedL0CSize": "shareL0CSize",
    "usedUBSize": "shareUbSize",
    "mxTypePara": "reserved",
}

POSITIVE = (*FIELDS[:15], "stepKa", "stepKb")
_CHOICES = {"isBias": (0, 1), "iterateOrder": (0, 1), "dbL0A": (1, 2), "dbL0B": (1, 2), "dbL0C": (1, 2)}
CHECKED = (*POSITIVE, *_CHOICES)
_LONG_ROW = 65535


def parse_tiling(given: Mapping[str, object]) -> dict[str, int]:
    tiling = {}
    for key, value in given.items():
        name = ALIASES.get(key, key)
        if name not in FIELDS:
            raise AscendError(f"tiling: unknown field {key!r}; {suggestion(key, CHECKED)}, and TCubeTiling's others")
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if not hasattr(value, "__index__") or not -(2**31) <= value.__index__() < 2**31:
            raise AscendError(f"tiling.{key}: found {brief(value)}; expected a 32-bit whole number")
        tiling[name] = value.__index__()
    return tiling


@dataclass(frozen=True)
class Operand:
    is_transposed: bool = False
    is_nz: bool = False


@dataclass(frozen=True)
class Setup:
    """What a tiling is judged against, besides its own fields."""

    soc: Soc
    bits: int = 16
    bias_bytes: int = 4
    a: Operand = Operand()
    b: Operand = Operand()
    template: Template = field(default_factory=Template)
    hf32: bool = False
    is_padded: bool = False
    """The sizes are logical ones of NZ tensors that are stored padded, so need no alignment."""

    @property
    def c0(self) -> int:
        return 256 // self.bits

    @property
    def is_mix(self) -> bool:
        return not self.hf32 if self.template.mix is None else self.template.mix

    @property
    def counts_aivs(self) -> bool:
        return self.soc.is_split and self.is_mix

    @property
    def cores(self) -> int:
        return self.soc.vector_cores if self.counts_aivs else self.soc.cube_cores


@dataclass(frozen=True)
class BufferUse:
    name: str
    used: int
    size: int
    working: str


def buffer_uses(t: Tiling, setup: Setup) -> list[BufferUse]:
    m = t["baseM"]
    n = t["baseN"]
    k = t["baseK"]
    soc = setup.soc
    size = setup.bits / 8
    double = 2 if t["dbL0A"] == t["dbL0B"] == 2 else 1
    shared = 2 if t.get("shareMode") == 1 else 1
    l1_m = ceil_to(m, setup.c0) if setup.a.is_transposed else m
    l1_n = n if setup.b.is_transposed else ceil_to(n, setup.c0)
    a1, b1 = (side * k * t[depth] * setup.bits // 8 for side, depth in ((l1_m, "depthA1"), (l1_n, "depthB1")))
    bias = n * setup.bias_bytes * t["isBias"]

    def l0(name: str, capacity: int, block: int, buffers: int, working: str) -> BufferUse:
        copies = f"{buffers} (db)" if buffers >= shared else "2 (shareMode)"
        return BufferUse(name, block * max(buffers, shared), capacity, f"{working} × {copies}")

    uses = [
        l0("L0A", soc.l0a, m * k * setup.bits // 8, double, f"baseM {m} × baseK {k} × {size:g} B"),
        l0("L0B", soc.l0b, n * k * setup.bits // 8, double, f"baseN {n} × baseK {k} × {size:g} B"),
        l0("L0C", soc.l0c, m * n * 4, t["dbL0C"], f"baseM {m} × baseN {n} × 4 B"),
        BufferUse("L1", a1 + b1 + bias, soc.l1, f"A {a1} + B {b1} + bias {bias}"),
    ]
    if t["isBias"] and soc.bias_table:
        uses.append(BufferUse("BiasTable", n * 4 * t["dbL0C"], soc.bias_table, f"baseN {n} × 4 B × {t['dbL0C']} (db)"))
    return uses


def out_of_range(t: Tiling) -> list[str]:
    """Violations that leave the other constraints without meaning. `t` may be partial."""
    return [f"{name} is {t[name]}; it must be positive" for name in POSITIVE if t.get(name, 1) < 1] + [
        f"{name} is {t[name]}; it must be {choices[0]} or {choices[1]}"
        for name, choices in _CHOICES.items()
        if name in t and t[name] not in choices
    ]


def _cores(t: Tiling, setup: Setup) -> Iterator[str]:
    used = t["usedCoreNum"]
    kind = "AIVs" if setup.counts_aivs else "AICs" if setup.soc.is_split else "AI Cores"
    if used > setup.cores:
        yield f"usedCoreNum is {used}; {setup.soc} has {setup.cores} {kind}"
    rows = ceil_div(t["M"], t["singleCoreM"])
    columns = ceil_div(t["N"], t["singleCoreN"])
    if used != rows * columns:
        yield (
            f"usedCoreNum is {used}, but singleCoreM {t['singleCoreM']} and singleCoreN {t['singleCoreN']} "
            f"split {t['M']}x{t['N']} into {rows} × {columns} = {rows * columns} blocks"
        )
    block_dim = setup.template.block_dim
    per_block = 2 if setup.counts_aivs else 1
    if block_dim is not None and block_dim > setup.soc.cube_cores:
        yield f"blockDim is {block_dim}; {setup.soc} has {setup.soc.cube_cores} AI Cores"
    if block_dim is not None and block_dim * per_block < used:
        yield f"blockDim {block_dim} starts {block_dim * per_block} {kind}, but usedCoreNum is {used}"


def _sizes(t: Tiling, setup: Setup) -> Iterator[str]:
    for axis in "MN":
        if t[f"singleCore{axis}"] > t[axis]:
            yield f"singleCore{axis} is {t[f'singleCore{axis}']}, more than {axis} = {t[axis]}"
        if t[f"base{axis}"] % 16:
            yield f"base{axis} is {t[f'base{axis}']}; it must be a multiple of 16"
    if t["singleCoreK"] != (depth := min(t["Ka"], t["Kb"])):
        yield f"singleCoreK is {t['singleCoreK']}; it must equal K = {depth}"
    step = setup.c0 if setup.b.is_transposed and not setup.a.is_transposed else 16
    if t["baseK"] % step:
        yield f"baseK is {t['baseK']}; it must be a multiple of {step}"


def _buffers(t: Tiling, setup: Setup) -> Iterator[str]:
    for use in buffer_uses(t, setup):
        if use.used > use.size:
            yield f"{use.name} overflows: {use.working} = {use.used} bytes, of {use.size}"
    for depth, step, k_step in (("depthA1", "stepM", "stepKa"), ("depthB1", "stepN", "stepKb")):
        if t[depth] not in (single := t[step] * t[k_step], 2 * single):
            yield f"{depth} is {t[depth]}; it must be {step} {t[step]} × {k_step} {t[k_step]} × db (1 or 2)"


def long_rows(t: Tiling, setup: Setup) -> Iterator[str]:
    for side, operand, axis, depth in (("A", setup.a, "M", "Ka"), ("B", setup.b, "N", "Kb")):
        inner = depth if (side == "A") != operand.is_transposed else axis
        if not operand.is_nz and t[inner] > _LONG_ROW:
            yield f"{side}'s rows hold {inner} = {t[inner]} elements; over {_LONG_ROW} needs intrinsicsCheck"


def _layouts(t: Tiling, setup: Setup) -> Iterator[str]:
    if setup.template.intrinsics_check is False:
        yield from long_rows(t, setup)
    for side, operand, axis, depth in (("A", setup.a, "M", "Ka"), ("B", setup.b, "N", "Kb")):
        inner, outer = (depth, axis) if (side == "A") != operand.is_transposed else (axis, depth)
        if not operand.is_nz:
            continue
        steps = {} if setup.is_padded else {outer: 16, inner: setup.c0}
        if t[f"singleCore{axis}"] < t[axis]:
            steps[f"singleCore{axis}"] = 16
        for name, step in steps.items():
            if t[name] % step:
                yield f"{name} is {t[name]}; with {side} in NZ it must be a multiple of {step}"


def _mdl(t: Tiling, setup: Setup) -> Iterator[str]:
    if not setup.template.is_mdl:
        return
    slices = ceil_div(t["singleCoreK"], t["baseK"])
    for step, k_step in (("stepM", "stepKa"), ("stepN", "stepKb")):
        if slices > t[k_step] and t[step] != 1:
            yield f"MDL: {step} is {t[step]}; it must be 1, since K has {slices} slices and {k_step} is {t[k_step]}"
    few, many = sorted(ceil_div(slices, t[k_step]) for k_step in ("stepKa", "stepKb"))
    if many % few:
        yield f"MDL: stepKa and stepKb give K loops of {few} and {many}; one must divide the other"


def violations(t: Tiling, setup: Setup) -> list[str]:
    """Every TCubeTiling constraint that a complete tiling breaks."""
    checks = (_cores, _sizes, _buffers, _layouts, _mdl)
    return out_of_range(t) or [problem for check in checks for problem in check(t, setup)]


def api_violations(t: Tiling, setup: Setup) -> list[str]:
    """Every rule of the Matmul API and its templates that the kernel would break."""
    template = setup.template
    family = setup.soc.family
    rules = [
        (template.iterate_batch and template.is_mdl, "IterateBatch needs the Norm template; this is MDL"),
        (
            template.iterate_batch and len(set(template.layouts)) > 1,
            f"IterateBatch needs equal layouts for A and B; found {' and '.join(template.layouts)}",
        ),
        (template.iterate_batch and setup.bits == 4, "IterateBatch does not support int4"),
        (template.preload and not template.is_mdl, "doMTE2Preload needs the MDL template; this is Norm"),
        (setup.hf32 and setup.is_mix, "SetHF32 works only in a Cube-only kernel; this is MIX"),
        (
            setup.a.is_transposed and (setup.bits, family) in ((4, "A2"), (4, "A3"), (8, "310P")),
            f"{setup.soc} cannot transpose an int{setup.bits} A",
        ),
    ]
    if template.preload and template.is_mdl and not out_of_range(t):
        depth, step, k_step = (("depthA1", "stepM", "stepKa"), ("depthB1", "stepN", "stepKb"))[template.preload - 1]
        slices = ceil_div(t["singleCoreK"], t["baseK"])
        rules += [
            (
                slices > t[k_step],
                f"doMTE2Preload needs K fully loaded: K has {slices} slices, but {k_step} is {t[k_step]}",
            ),
            (
                t[depth] != 2 * t[step] * t[k_step],
                f"doMTE2Preload needs double buffering: {depth} is {t[depth]}, not 2 × {step} × {k_step}",
            ),
        ]
    return [message for is_broken, message in rules if is_broken]
