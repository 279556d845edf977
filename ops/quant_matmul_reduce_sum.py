"""aclnnQuantMatmulReduceSumWeightNz: scaled int8 matmuls, added atomically over the batch in bfloat16."""

from collections.abc import Sequence

import numpy as np

from pytest_ascendop.emulator.device import Device
from pytest_ascendop.emulator.matmul import Matmul
from pytest_ascendop.emulator.operator import Operator, Specs
from pytest_ascendop.emulator.scheduling import batched_tiles
from pytest_ascendop.emulator.socs import soc_named
from pytest_ascendop.model import Launch, OperatorError, TensorSpec
from pytest_ascendop.tensors.dtypes import Array
from pytest_ascendop.text.wording import shape_text

DTYPES = {"x1": "int8", "x2": "int8", "x1_scale": "float32", "x2_scale": "bfloat16", "out": "bfloat16"}
FAULTS = (
    "k_tail_dropped",
    "stale_buffer",
    "unstrided_copy",
    "truncating_cast",
    "nz_as_nd",
    "output_not_cleared",
    "clear_overrun",
)


def _present(name: str, is_present: bool) -> None:
    if not is_present:
        raise OperatorError(f"161001 (ACLNN_ERR_PARAM_NULLPTR): {name} is required")


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise OperatorError(f"161002 (ACLNN_ERR_PARAM_INVALID): {problem}")


def _output(inputs: Specs) -> TensorSpec:
    for name in ("x1", "x2", "x1_scale", "x2_scale"):
        _present(name, name in inputs)
    return TensorSpec("y", inputs["x1"].shape[-2:-1] + inputs["x2"].shape[-1:], "bfloat16", "output")


def _check_tensors(tensors: Specs) -> None:
    for name, spec in tensors.items():
        _require(spec.dtype == DTYPES[name], f"{name} is {spec.dtype}; expected {DTYPES[name]}")
    for name, spec in tensors.items():
        wanted = "NZ" if name == "x2" else "ND"
        _require(spec.format == wanted, f"{name} has format {spec.format}; expected {wanted}")
        _require(not spec.transposed, f"{name} cannot be transposed")
    for name in ("x1", "x2"):
        _require(len(tensors[name].shape) == 3, f"{name} is {shape_text(tensors[name].shape)}; expected 3 axes")
    batches, m, k = tensors["x1"].shape
    n = tensors["x2"].shape[2]
    for name, shape in {"x2": (batches, k, n), "x2_scale": (n,), "x1_scale": (batches, m), "out": (m, n)}.items():
        found = tensors[name].shape
        _require(found == shape, f"{name} is {shape_text(found)}; expected {shape_text(shape)}")
    _require(0 not in (batches, m, k, n), "empty tensors are not supported")


@Operator(_output, faults=FAULTS, formats={"x2": "NZ"})
def quant_matmul_reduce_sum(
    x1: Array,
    x2: Array,
    x1_scale: Array,
    x2_scale: Array,
    y_scale: Array | None = None,
    x1_offset: Array | None = None,
    x2_offset: Array | None = None,
    y_offset: Array | None = None,
    bias: Array | None = None,
    transpose_x1: bool = False,
    transpose_x2: bool = False,
    group_size: int = 0,
    dims: Sequence[int] | None = (0,),
    keep_dims: bool = False,
    deterministic: bool = False,
    *,
    launch: Launch,
) -> Array:
    shape = _output(launch.inputs).shape
    _present("dims", dims is not None)
    _present("out", bool(launch.outputs))
    reserved = {"y_scale": y_scale, "x1_offset": x1_offset, "x2_offset": x2_offset, "y_offset": y_offset, "bias": bias}
    for name, tensor in reserved.items():
        _require(tensor is None or np.size(tensor) == 0, f"{name} is reserved, and must be absent or empty")
    for name, flag in {"transpose_x1": transpose_x1, "transpose_x2": transpose_x2, "keep_dims": keep_dims}.items():
        _require(not flag, f"{name} must be false")
    _require(group_size <= 0, f"group_size is {group_size}; it is reserved, and must be 0")
    _require(np.array_equal(np.asarray(dims), [0]), f"dims is {dims}; only [0] is supported")
    _check_tensors({name: launch.inputs.get(name) or next(iter(launch.outputs.values())) for name in DTYPES})
    soc = soc_named(launch.soc)
    _require(soc.family in ("A2", "A3"), f"{soc} is not supported; the operator needs an A2 or A3 chip")
    cores = launch.tiling.get("usedCoreNum", soc.cube_cores)
    _require(1 <= cores <= soc.cube_cores, f"usedCoreNum is {cores}; {soc} has {soc.cube_cores} AICs")

    device = Device(launch, shape, x1=x1, x2=x2, x1_scale=x1_scale, x2_scale=x2_scale)
    # The kernel deals tiles to cores itself, so the Matmul sees the whole output as one block.
    matmul = Matmul(device, "x1", "x2", fixed={"usedCoreNum": 1, "singleCoreM": shape[0], "singleCoreN": shape[1]})
    device.clear_output()
    race_seed = None if deterministic else launch.seed
    for tile in batched_tiles(list(matmul.tiles()), len(x1), cores, race_seed):
        block = tile.source
        first_row = block.batch * shape[0] + block.row
        column_scale = device.load("x2_scale", block.core, slice(block.column, block.column + block.columns))
        row_scale = device.load("x1_scale", block.core, slice(first_row, first_row + block.rows))
        term = matmul.compute(tile).astype(np.float32)
        term *= column_scale.astype(np.float32)
        term *= row_scale[:, None]
        matmul.add_atomically(tile, device.cast(term))
    return device.finish()
