"""A reference bound to one set of inputs: what the outputs should be, computed once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..functions.calling import defaults_of
from ..functions.loading import Function
from ..model import AscendError, Stage
from ..tensors.dtypes import Array, dtype_named, dtype_of
from ..trace.escapes import confirmed, keeps_to_float64, obstacle_in
from ..trace.flow import NARROW, Allowance, Flow
from ..trace.frameworks import FirstRecording, first_recording
from ..trace.matmul_noise import Product
from ..trace.noise import NoiseModel, elements_needed
from ..trace.recorder import BYTES_PER_ELEMENT, OverBudget, Recording
from ..trace.reference import Framework, Reference
from ..trace.replay import ReplayError, replay
from ..trace.steps import Step, Trace, total_size
from ..trace.undefined import left_undefined
from .batch_sum import Batches, confirm_batch_sum
from .declare import BatchSum, Declaration, Matmul, declaration_of
from .matmul_form import MatmulForm, computes_everywhere, recognised, rounds_narrowly
from .spread import Spread

_SMALL_ELEMENTS = 1 << 21
"""Up to this many recorded elements, a check that could be put off is cheap enough to make anyway."""


@dataclass(frozen=True)
class Choices:
    """The reference's choices that a kernel's outputs have settled. Each is known by its number in the recording."""

    settled: frozenset[int] = frozenset()
    forced: Mapping[int, Array] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    arbitrary: tuple[str, ...] = ()
    """Outputs for which other indices would have been as right."""


@dataclass(frozen=True, eq=False)
class Oracle:
    """Has either a `function` or `golden` outputs."""

    function: Function | None
    inputs: Mapping[str, Array]
    attrs: Mapping[str, Any]
    names: Sequence[str]
    golden: Mapping[str, Array] | None = None
    framework: str | None = None
    torch_in_use: bool = False
    memory: int | None = None
    """Bytes for the reference's intermediate values."""
    choices: Choices = Choices()
    _spreads: dict[Allowance, Spread] = field(default_factory=dict, init=False)

    @cached_property
    def declaration(self) -> Declaration:
        return declaration_of(self.function)

    @cached_property
    def _unrecorded(self) -> Reference:
        if self.function is None:
            raise AscendError("this needs a reference function, and the case has only golden files", Stage.VERDICT)
        return Reference.of(self.function, self.attrs, self.names, self.declaration.raw_integers, self._framework)

    @property
    def _framework(self) -> str | None:
        return self.framework or self.declaration.framework

    @cached_property
    def _first(self) -> FirstRecording:
        first = first_recording(
            self._unrecorded,
            self.inputs,
            self.choices.forced,
            self.memory,
            may_change=self._framework is None,
            torch_in_use=self.torch_in_use,
        )
        if _is_small(first.recording.trace):
            return replace(first, recording=confirmed(first.reference, first.recording, self.choices.forced))
        return first

    @property
    def reference(self) -> Reference:
        return self._unrecorded if self._batches else self._first.reference

    @property
    def uses_torch(self) -> bool:
        return self.function is not None and self.reference.framework is Framework.TORCH

    @property
    def is_small(self) -> bool:
        return _is_small(self._first.recording.trace)

    @property
    def makes_choices(self) -> bool:
        return self.function is not None and not self._batches and bool(self._first.recording.trace.choices)

    @cached_property
    def has_own_roundings(self) -> bool:
        """Whether the recording holds anything but the float64 values."""
        return self.uses_torch or not keeps_to_float64(self._first.recording.trace)

    @property
    def hides_roundings(self) -> bool:
        """Whether a reference that would round on tensors was given float64 arrays."""
        return self._first.runs_on_tensors and any(x.dtype.name in NARROW for x in self.inputs.values())

    @cached_property
    def _followed(self) -> tuple[Trace, Mapping[str, Array]]:
        """A trace that misses none of the arithmetic, and the values that it gives in float64."""
        recording = self._first.recording
        self._refuse_over_budget(recording.trace.peak_elements + recording.trace.working_elements)
        obstacle = obstacle_in(self.reference, recording)
        if obstacle is None:
            try:
                return recording.trace, replay(recording.trace) if self.has_own_roundings else recording.returned
            except ReplayError:
                obstacle = "steps whose shapes depend on the data"
        whole = self.reference.as_one_step(self.inputs, recording.returned, obstacle)
        return whole.trace, _in_float64(whole) if self.uses_torch else whole.returned

    @property
    def trace(self) -> Trace:
        return self._followed[0]

    def _refuse_over_budget(self, elements: int) -> None:
        if self.memory is not None and elements * BYTES_PER_ELEMENT > self.memory:
            raise OverBudget

    @cached_property
    def expected(self) -> Mapping[str, Array]:
        """In float64, with none of the reference's own roundings to float32, float16 or bfloat16."""
        if self.golden is not None:
            return self.golden
        with np.errstate(all="ignore"):
            if self._batches:
                confirm_batch_sum(self._batches, lambda part: self._unrecorded.run({**self.inputs, **part}, "float64"))
                return {self.names[0]: self._batches.sums[0]}
            return self._followed[1] if self.has_own_roundings else self._first.recording.returned

    @cached_property
    def returned(self) -> Mapping[str, Array]:
        """As the reference gives them, with its roundings."""
        if self.golden is not None or self._batches:
            return self.expected
        return self._first.recording.returned

    @cached_property
    def run_plainly(self) -> Mapping[str, Array]:
        """Unlike a recording, this runs torch's fused kernels."""
        return self.reference.run(self.inputs)

    @cached_property
    def undefined(self) -> Mapping[str, Array]:
        """The elements of each output that the reference gives no value, if there are any."""
        if self.golden is not None or self._batches:
            return {}
        recording = self._first.recording
        masks = {**left_undefined(recording.trace), **recording.masks}
        return {name: mask for name, mask in masks.items() if mask.any()}

    @cached_property
    def in_float32(self) -> Mapping[str, Array]:
        try:
            return self.reference.run(self.inputs, "float32")
        except AscendError:
            if not self.uses_torch:
                raise
            return self.returned

    def evaluate(self, changed: Mapping[str, Array]) -> Mapping[str, Array]:
        """What would be expected if these inputs had other values."""
        if not self.uses_torch:
            return self.reference.run({**self.inputs, **changed})
        try:
            return replay(self.trace, inputs=changed)
        except ReplayError as error:
            raise AscendError(f"the reference cannot be replayed: {error}", Stage.REFERENCE) from error

    @cached_property
    def declared_bounds(self) -> Mapping[str, Array]:
        assert self.declaration.bound is not None
        return replace(self.reference, function=self.declaration.bound).run(self.inputs, "float64")

    def require_room_for_noise(self) -> None:
        if self.memory is not None:
            self._refuse_over_budget(elements_needed(Flow(self.trace)))

    def spread(self, allowance: Allowance) -> Spread:
        """The noisy replays, which serve every output and every repeat."""
        if allowance not in self._spreads:
            flow = Flow(self.trace, allowance)
            self.require_room_for_noise()
            if not self.is_small and not self._spreads:
                # Randomness of the reference's own must never be taken for rounding.
                confirmed(self.reference, self._first.recording, self.choices.forced)
            self._spreads[allowance] = Spread(NoiseModel(flow), self.settled_steps, expected=self.expected)
        return self._spreads[allowance]

    @property
    def settled_steps(self) -> list[Step]:
        return [step for number, step in enumerate(self.trace.choices) if number in self.choices.settled]

    def settling(self, step: Step, indices: Array | None, notes: Sequence[str], arbitrary: Sequence[str]) -> Oracle:
        """The oracle of a reference that keeps to one choice: to these `indices`, or else to its own."""
        number = self.trace.choices.index(step)
        before = self.choices
        forced = before.forced if indices is None else {**before.forced, number: indices}
        choices = Choices(before.settled | {number}, forced, (*before.notes, *notes), (*before.arbitrary, *arbitrary))
        settled = replace(self, choices=choices)
        if indices is None:
            vars(settled).update(_first=self._first, _followed=self._followed)
        return settled

    def argument(self, name: str | None) -> Any:
        """The value that the reference gets for a parameter which its declaration names."""
        if name is None or self.function is None:
            return None
        known = {**defaults_of(self.function), **self.attrs, **self.inputs}
        if name not in known:
            raise AscendError(f"the reference declares {name!r}, which is not one of its parameters", Stage.REFERENCE)
        return known[name]

    @cached_property
    def _batches(self) -> Batches | None:
        declared = self.declaration.structure
        if not isinstance(declared, BatchSum):
            return None
        names = (declared.a, declared.b, declared.row_scale, declared.column_scale)
        if missing := [name for name in names if name not in self.inputs]:
            raise AscendError(f"the reference needs the input {missing[0]!r}", Stage.REFERENCE)
        a, b, row_scale, column_scale = (self.inputs[name] for name in names)
        return Batches(a, b, row_scale, column_scale, dtype_named(declared.accumulator), names)

    def _declared_matmul(self) -> MatmulForm | None:
        declared = self.declaration.structure
        if not isinstance(declared, Matmul):
            return None
        a, b, bias, slope = map(self.argument, (declared.a, declared.b, declared.bias, declared.slope))
        if np.ndim(a) < 2 or np.ndim(b) < 2:
            return None
        product = Product(np.asarray(a), np.asarray(b), None if bias is None else np.asarray(bias))
        names = (declared.a, declared.b, declared.bias or "bias")
        return MatmulForm(product, None if slope is None else float(slope), names)

    @cached_property
    def structure(self) -> MatmulForm | Batches | None:
        """What the reference is known to compute, whatever it declares."""
        if self.function is None or self._batches:
            return self._batches
        expected = self.expected[self.names[0]]
        trace = self._first.recording.trace
        with np.errstate(all="ignore"):
            if found := recognised(trace, expected):
                return found
            declared = self._declared_matmul()
            if declared and len(self.names) == 1 and computes_everywhere(declared, expected):
                return replace(declared, rounds_on_the_way=rounds_narrowly(Flow(trace)))
        return None

    @cached_property
    def notes(self) -> list[str]:
        if self.function is None or self._batches:
            return []
        notes = [*self._first.notes, *self.choices.notes]
        if self.structure is None and self._declared_matmul():
            notes.append("the reference does not compute just the Matmul that it declares, so its steps set the limit")
        return notes

    @property
    def uses_hf32(self) -> bool:
        declared = self.declaration.structure
        return isinstance(declared, Matmul) and bool(self.argument(declared.hf32))

    @property
    def is_unordered(self) -> bool:
        declared = self.declaration.structure
        if isinstance(declared, BatchSum):
            return not self.argument(declared.ordered_by)
        return self.declaration.unordered

    @property
    def has_floats(self) -> bool:
        in_attrs = any(isinstance(value, float) for value in self.attrs.values())
        return in_attrs or any(dtype_of(array).is_float for array in self.inputs.values())


def _is_small(trace: Trace) -> bool:
    return total_size(trace.buffers) <= _SMALL_ELEMENTS


def _in_float64(recording: Recording) -> Mapping[str, Array]:
    try:
        return replay(recording.trace)
    except ReplayError:
        return recording.returned
