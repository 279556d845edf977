"""TCubeTiling: its fields, what it asks of each buffer, and the constraints on it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ..model import AscendError
from ..tensors.arrays import ceil_div, ceil_to
from ..tensors.layouts import BLOCK_BITS, FRACTAL
from ..text.wording import brief, suggestion
from .socs import AIVS_PER_AIC, Soc
from .template import PRELOAD_M, PRELOAD_N, Template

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

M_FIRST = 0
"""The iterateOrder that goes down M before it moves along N."""
DOUBLE = 2
"""How many buffers double buffering takes."""

POSITIVE = (*FIELDS[: FIELDS.index("isBias")], "stepKa", "stepKb")
_CHOICES = {"isBias": (0, 1), "iterateOrder": (0, 1), "dbL0A": (1, 2), "dbL0B": (1, 2), "dbL0C": (1, 2)}
CHECKED = (*POSITIVE, *_CHOICES)
_LONG_ROW = 65535
"""An ND row of more elements than this needs intrinsicsCheck."""
_ACCUMULATOR_BYTES = 4
"""Of a float32 or an int32, as L0C and the BiasTable hold."""
_INT32 = range(-(2**31), 2**31)
_CANNOT_TRANSPOSE_A = ((4, "A2"), (4, "A3"), (8, "310P"))
"""The bits of an integer A, and the chip's family."""


@dataclass(frozen=True)
class Side:
    """The names of the fields that belong to one operand."""

    name: str
    axis: str
    k: str
    depth: str
    step: str
    k_step: str
    preload: int
    """The doMTE2Preload that chooses this operand."""


SIDE_A = Side("A", axis="M", k="Ka", depth="depthA1", step="stepM", k_step="stepKa", preload=PRELOAD_M)
SIDE_B = Side("B", axis="N", k="Kb", depth="depthB1", step="stepN", k_step="stepKb", preload=PRELOAD_N)
_SIDES = (SIDE_A, SIDE_B)


def parse_tiling(given: Mapping[str, object]) -> dict[str, int]:
    tiling = {}
    for key, value in given.items():
        name = ALIASES.get(key, key)
        if name not in FIELDS:
            raise AscendError(f"tiling: unknown field {key!r}; {suggestion(key, CHECKED)}, and TCubeTiling's others")
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if not hasattr(value, "__index__") or value.__index__() not in _INT32:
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
        """The elements in a 32-byte block."""
        return BLOCK_BITS // self.bits

    @property
    def is_mix(self) -> bool:
        return not self.hf32 if self.template.mix is None else self.template.mix

    @property
    def counts_aivs(self) -> bool:
        return self.soc.is_split and self.is_mix

    @property
    def cores(self) -> int:
        return self.soc.vector_cores if self.counts_aivs else self.soc.cube_cores

    @property
    def cores_per_block(self) -> int:
        """How many each unit of blockDim starts."""
        return AIVS_PER_AIC if self.counts_aivs else 1

    @property
    def core_kind(self) -> str:
        if not self.soc.is_split:
            return "AI Cores"
        return "AIVs" if self.is_mix else "AICs"

    def operand(self, side: Side) -> Operand:
        return self.a if side is SIDE_A else self.b

    def stored_axes(self, side: Side) -> tuple[str, str]:
        """The fields that count an operand's rows and columns, as it is stored."""
        rows, columns = (side.axis, side.k) if side is SIDE_A else (side.k, side.axis)
        return (columns, rows) if self.operand(side).is_transposed else (rows, columns)


@dataclass(frozen=True)
class BufferUse:
    name: str
    used: int
    size: int
    working: str
    """The arithmetic behind `used`, for a message."""


def buffer_uses(t: Tiling, setup: Setup) -> list[BufferUse]:
    m = t["baseM"]
    n = t["baseN"]
    k = t["baseK"]
    soc = setup.soc
    size = setup.bits / 8
    double = DOUBLE if t["dbL0A"] == t["dbL0B"] == DOUBLE else 1
    shared = 2 if t.get("shareMode") == 1 else 1
    l1_m = ceil_to(m, setup.c0) if setup.a.is_transposed else m
    l1_n = n if setup.b.is_transposed else ceil_to(n, setup.c0)
    a1 = l1_m * k * t["depthA1"] * setup.bits // 8
    b1 = l1_n * k * t["depthB1"] * setup.bits // 8
    bias = n * setup.bias_bytes if t["isBias"] else 0

    def l0(name: str, capacity: int, block: int, buffers: int, working: str) -> BufferUse:
        copies = f"{buffers} (db)" if buffers >= shared else "2 (shareMode)"
        return BufferUse(name, block * max(buffers, shared), capacity, f"{working} × {copies}")

    uses = [
        l0("L0A", soc.l0a, m * k * setup.bits // 8, double, f"baseM {m} × baseK {k} × {size:g} B"),
        l0("L0B", soc.l0b, n * k * setup.bits // 8, double, f"baseN {n} × baseK {k} × {size:g} B"),
        l0("L0C", soc.l0c, m * n * _ACCUMULATOR_BYTES, t["dbL0C"], f"baseM {m} × baseN {n} × {_ACCUMULATOR_BYTES} B"),
        BufferUse("L1", a1 + b1 + bias, soc.l1, f"A {a1} + B {b1} + bias {bias}"),
    ]
    if t["isBias"] and soc.bias_table:
        working = f"baseN {n} × {_ACCUMULATOR_BYTES} B × {t['dbL0C']} (db)"
        uses.append(BufferUse("BiasTable", n * _ACCUMULATOR_BYTES * t["dbL0C"], soc.bias_table, working))
    return uses


def out_of_range(t: Tiling) -> list[str]:
    """Violations that leave the other constraints without meaning. `t` may be partial."""
    not_positive = [f"{name} is {t[name]}; it must be positive" for name in POSITIVE if t.get(name, 1) < 1]
    not_a_choice = [
        f"{name} is {t[name]}; it must be {choices[0]} or {choices[1]}"
        for name, choices in _CHOICES.items()
        if name in t and t[name] not in choices
    ]
    return not_positive + not_a_choice


def _k_slices(t: Tiling) -> int:
    return ceil_div(t["singleCoreK"], t["baseK"])


def _cores(t: Tiling, setup: Setup) -> Iterator[str]:
    used = t["usedCoreNum"]
    kind = setup.core_kind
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
    per_block = setup.cores_per_block
    if block_dim is not None and block_dim > setup.soc.cube_cores:
        yield f"blockDim is {block_dim}; {setup.soc} has {setup.soc.cube_cores} AI Cores"
    if block_dim is not None and block_dim * per_block < used:
        yield f"blockDim {block_dim} starts {block_dim * per_block} {kind}, but usedCoreNum is {used}"


def _sizes(t: Tiling, setup: Setup) -> Iterator[str]:
    for axis in "MN":
        if t[f"singleCore{axis}"] > t[axis]:
            yield f"singleCore{axis} is {t[f'singleCore{axis}']}, more than {axis} = {t[axis]}"
        if t[f"base{axis}"] % FRACTAL:
            yield f"base{axis} is {t[f'base{axis}']}; it must be a multiple of {FRACTAL}"
    if t["singleCoreK"] != (depth := min(t["Ka"], t["Kb"])):
        yield f"singleCoreK is {t['singleCoreK']}; it must equal K = {depth}"
    step = setup.c0 if setup.b.is_transposed and not setup.a.is_transposed else FRACTAL
    if t["baseK"] % step:
        yield f"baseK is {t['baseK']}; it must be a multiple of {step}"


def _buffers(t: Tiling, setup: Setup) -> Iterator[str]:
    for use in buffer_uses(t, setup):
        if use.used > use.size:
            yield f"{use.name} overflows: {use.working} = {use.used} bytes, of {use.size}"
    for side in _SIDES:
        single = t[side.step] * t[side.k_step]
        if t[side.depth] not in (single, DOUBLE * single):
            working = f"{side.step} {t[side.step]} × {side.k_step} {t[side.k_step]} × db (1 or 2)"
            yield f"{side.depth} is {t[side.depth]}; it must be {working}"


def long_rows(t: Tiling, setup: Setup) -> Iterator[str]:
    for side in _SIDES:
        _, columns = setup.stored_axes(side)
        if not setup.operand(side).is_nz and t[columns] > _LONG_ROW:
            yield f"{side.name}'s rows hold {columns} = {t[columns]} elements; over {_LONG_ROW} needs intrinsicsCheck"


def _layouts(t: Tiling, setup: Setup) -> Iterator[str]:
    if setup.template.intrinsics_check is False:
        yield from long_rows(t, setup)
    for side in _SIDES:
        if not setup.operand(side).is_nz:
            continue
        rows, columns = setup.stored_axes(side)
        multiples = {} if setup.is_padded else {rows: FRACTAL, columns: setup.c0}
        if t[f"singleCore{side.axis}"] < t[side.axis]:
            multiples[f"singleCore{side.axis}"] = FRACTAL
        for name, multiple in multiples.items():
            if t[name] % multiple:
                yield f"{name} is {t[name]}; with {side.name} in NZ it must be a multiple of {multiple}"


def _mdl(t: Tiling, setup: Setup) -> Iterator[str]:
    if not setup.template.is_mdl:
        return
    slices = _k_slices(t)
    for side in _SIDES:
        if slices > t[side.k_step] and t[side.step] != 1:
            reason = f"K has {slices} slices and {side.k_step} is {t[side.k_step]}"
            yield f"MDL: {side.step} is {t[side.step]}; it must be 1, since {reason}"
    few, many = sorted(ceil_div(slices, t[side.k_step]) for side in _SIDES)
    if many % few:
        yield f"MDL: stepKa and stepKb give K loops of {few} and {many}; one must divide the other"


def violations(t: Tiling, setup: Setup) -> list[str]:
    """Every TCubeTiling constraint that a complete tiling breaks."""
    checks = (_cores, _sizes, _buffers, _layouts, _mdl)
    return out_of_range(t) or [problem for check in checks for problem in check(t, setup)]


def _features(setup: Setup) -> Iterator[str]:
    template = setup.template
    if template.iterate_batch:
        if template.is_mdl:
            yield "IterateBatch needs the Norm template; this is MDL"
        if len(set(template.layouts)) > 1:
            yield f"IterateBatch needs equal layouts for A and B; found {' and '.join(template.layouts)}"
        if setup.bits == 4:
            yield "IterateBatch does not support int4"
    if template.preload and not template.is_mdl:
        yield "doMTE2Preload needs the MDL template; this is Norm"
    if setup.hf32 and setup.is_mix:
        yield "SetHF32 works only in a Cube-only kernel; this is MIX"
    if setup.a.is_transposed and (setup.bits, setup.soc.family) in _CANNOT_TRANSPOSE_A:
        yield f"{setup.soc} cannot transpose an int{setup.bits} A"


def _preloading(t: Tiling, template: Template) -> Iterator[str]:
    if not template.preload or not template.is_mdl or out_of_range(t):
        return
    side = SIDE_A if template.preload == SIDE_A.preload else SIDE_B
    slices = _k_slices(t)
    if slices > t[side.k_step]:
        yield f"doMTE2Preload needs K fully loaded: K has {slices} slices, but {side.k_step} is {t[side.k_step]}"
    if t[side.depth] != DOUBLE * t[side.step] * t[side.k_step]:
        wanted = f"{DOUBLE} × {side.step} × {side.k_step}"
        yield f"doMTE2Preload needs double buffering: {side.depth} is {t[side.depth]}, not {wanted}"


def api_violations(t: Tiling, setup: Setup) -> list[str]:
    """Every rule of the Matmul API and its templates that the kernel would break."""
    return [*_features(setup), *_preloading(t, setup.template)]
