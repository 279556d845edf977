"""Which edits of the user's own reference a set of cases would notice, and cases for those that it would not."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..cases.build import resize
from ..model import AscendError, Case, Search, Word
from ..runner.budget import check_budget
from ..runner.prepare import prepare_without_kernel, reference_of
from ..tensors.arrays import octets_of
from ..tensors.dtypes import Array, dtype_named
from ..tensors.rounding import cast, widen
from ..text.wording import relative
from ..trace.editing import Edit, Editor, work_of
from ..trace.edits import mutants
from ..verdict.judge import Judge
from .sizing import Sizes
from .variations import (
    ALL_NEGATIVE,
    BOTH_SIGNS,
    FAR_NEGATIVE,
    LARGE_MEAN,
    LARGE_VALUES,
    TIES,
    resizable,
    small_size,
    takes_any_floats,
    tiny_size,
    why_sizes_are_fixed,
    with_data,
    with_float_data,
)

BUDGET = 1 << 30
"""For one operator's variations, in the elements of `work_of`."""
_REPLAYS_TO_BEGIN = 16
"""About what it costs to record a variation and find its limit."""
_EXAMPLES_OF_A_SEARCH = 8
_DATA = {
    "both_signs": BOTH_SIGNS,
    "small_values": {"uniform": [-0.001, 0.001]},
    "large_values": LARGE_VALUES,
    "all_negative": ALL_NEGATIVE,
    "ties": TIES,
}
_FIRST_DATA = {"far_negative": FAR_NEGATIVE, "large_mean": LARGE_MEAN, "zeros": {"fill": 0}}
"""For the first float input alone."""


class MutantState(Word):
    """In the order in which they are reported."""

    CAUGHT = "caught"
    MISSED = "missed"
    """No case catches it, and a proposed one does."""
    UNDECIDED = "undecided"
    EQUIVALENT = "equivalent"
    """No variation tells it from the reference."""


@dataclass
class Mutant:
    message: str
    file: str | None
    line: int | None
    source: Case
    """The smallest case whose reference can be edited in this way."""
    caught_by: str | None = None
    proposal: Case | None = None
    is_untried: bool = False
    """The budget ran out before every variation had been tried on it."""

    @property
    def state(self) -> MutantState:
        if self.caught_by:
            return MutantState.CAUGHT
        if self.proposal:
            return MutantState.MISSED
        return MutantState.UNDECIDED if self.is_untried else MutantState.EQUIVALENT

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}" if self.file else "the reference"


class _Trial:
    """One case's reference, with its edits. Raises if the case fails the reference itself."""

    def __init__(self, case: Case, judge: Judge | None = None) -> None:
        check_budget(case)
        self.case = case
        self.judge = judge or prepare_without_kernel(case).judge_of_own_data()
        self.editor = Editor(self.judge.oracle.trace)
        self.healthy = self._rounded(self.judge.oracle.expected)
        if self._fails(self.healthy):
            raise AscendError(f"the reference's own result, once rounded, fails its rule, {self.judge.rule}")
        reference = reference_of(case)
        address = reference.address if reference else None
        self.edits: dict[Hashable, Edit] = {(address, edit.key): edit for edit in mutants(self.editor.trace)}

    def _rounded(self, outputs: Mapping[str, Array]) -> dict[str, Array]:
        return {name: cast(outputs[name], dtype_named(spec.dtype)) for name, spec in self.case.outputs.items()}

    def _fails(self, outputs: Mapping[str, Array]) -> bool:
        seeing = self.judge.seeing(outputs)
        return not all(seeing.passes(name, array) for name, array in outputs.items())

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(widen(array)).all() for array in self.healthy.values())

    def catches(self, edit: Edit) -> bool | None:
        """None for an edit that cannot run here."""
        edited = self.editor.outputs(edit)
        if edited is None:
            return None
        outputs = self._rounded(edited)
        is_same = all(np.array_equal(octets_of(x), octets_of(self.healthy[name])) for name, x in outputs.items())
        return not is_same and self._fails(outputs)


def _variations(source: Case) -> Iterator[tuple[str, Case]]:
    """Data is tried at small sizes first, since the user's may be large."""
    sizes = Sizes(source if why_sizes_are_fixed(source) else resizable(source))
    own = replace(sizes.case, search=Search())
    small = resize(own, sizes.near(lambda axis, name: min(own.dims[name], small_size(axis))))
    first = next(filter(takes_any_floats, own.inputs.values()), None)

    def with_first(case: Case, data: Any) -> Case:
        return with_data(case, lambda spec: data if first and spec.name == first.name else spec.data)

    def of_data(case: Case) -> Iterator[tuple[str, Case]]:
        yield from ((name, with_float_data(case, data)) for name, data in _DATA.items())
        yield from ((name, with_first(case, data)) for name, data in _FIRST_DATA.items())

    ragged = resize(own, sizes.ragged())
    yield "ragged", ragged
    yield from of_data(small)
    yield "smallest", resize(own, sizes.near(lambda axis, name: tiny_size(axis)))
    yield "ragged_both_signs", with_float_data(ragged, BOTH_SIGNS)
    if small.dims != own.dims:
        yield from of_data(own)
    yield from (("long", resize(own, dims)) for dims in sizes.long())


def _size(case: Case) -> int:
    return sum(int(np.prod(spec.shape)) for spec in case.inputs.values())


@dataclass
class Mutation:
    """For one operator."""

    mutants: dict[Hashable, Mutant] = field(default_factory=dict)
    work_left: int = BUDGET
    proposed: int = 0
    is_finite: bool = True
    """Whether the user's own cases expect only finite values."""

    def in_state(self, state: MutantState) -> list[Mutant]:
        found = (mutant for mutant in self.mutants.values() if mutant.state is state)
        return sorted(found, key=lambda mutant: (mutant.file or "", mutant.line or 0))

    def examine(self, case: Case, judge: Judge) -> None:
        if not case.search:
            self._examine(_Trial(case, judge), case)
            return
        # Importing Hypothesis is slow.
        from .search import first_examples

        for example in first_examples(case, _EXAMPLES_OF_A_SEARCH):
            self._examine(_Trial(example), replace(example, search=case.search))

    def _examine(self, trial: _Trial, source: Case) -> None:
        self.is_finite = self.is_finite and trial.is_finite
        for key, edit in trial.edits.items():
            if key in self.mutants and self.mutants[key].caught_by:
                continue
            caught = trial.catches(edit)
            if caught is None:
                continue
            file = relative(source.root / edit.place.file, source.root) if edit.place else None
            line = edit.place.line if edit.place else None
            mutant = self.mutants.setdefault(key, Mutant(edit.message, file, line, source))
            mutant.source = min(mutant.source, source, key=_size)
            mutant.caught_by = source.id if caught else None

    def _open(self, source: Case) -> dict[Hashable, Mutant]:
        return {key: x for key, x in self.mutants.items() if x.source is source and x.state is MutantState.EQUIVALENT}

    def _try(self, name: str, variation: Case, wanted: Mapping[Hashable, Mutant]) -> None:
        trial = _Trial(variation)
        work = work_of(trial.editor.trace.steps)
        self.work_left -= _REPLAYS_TO_BEGIN * work
        # Data outside the operator's domain makes a case that nobody would keep.
        if self.is_finite and not trial.is_finite:
            return
        caught = []
        for key, mutant in wanted.items():
            mutant.is_untried = self.work_left < work
            if key in trial.edits and not mutant.is_untried:
                spent = trial.editor.spent
                if trial.catches(trial.edits[key]):
                    caught.append(mutant)
                self.work_left -= trial.editor.spent - spent
        if caught:
            self.proposed += 1
            note = "Would notice that " + "; that ".join(f"{x.message} ({x.where})" for x in caught) + "."
            named = f"{variation.name}_{name}_{self.proposed}"
            proposal = replace(variation, name=named, parameters="", note=note, marks=())
            for mutant in caught:
                mutant.proposal = proposal

    def propose(self) -> None:
        sources = {id(mutant.source): mutant.source for mutant in self.in_state(MutantState.EQUIVALENT)}
        for source in sources.values():
            for name, variation in _variations(source):
                wanted = self._open(source)
                if self.work_left <= 0:
                    for mutant in wanted.values():
                        mutant.is_untried = True
                if self.work_left <= 0 or not wanted:
                    break
                with contextlib.suppress(AscendError):
                    self._try(name, variation, wanted)
