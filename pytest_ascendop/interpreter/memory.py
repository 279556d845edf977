"""Checks each access of a launch: its bounds, and the other programs that touch the same address.

A pointer carries the number of its tensor in its top bits. That survives any arithmetic, selection or cast, so an
access that lands in a neighbouring tensor is still outside its own.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..model import AscendError, Finding, Stage
from ..tensors.dtypes import Array
from .poison import MARKS
from .regions import Region, region_of, span
from .shadow import Shadow

TAG_SHIFT = 48
ADDRESS_BITS = (1 << TAG_SHIFT) - 1
KERNEL_CODE: set[Any] = set()
"""The code objects of users' kernels, by which their frames are known."""

# For each kind of access, the tables of the accesses that it races with.
_RIVALS = {"loads": ("stores", "updates"), "stores": ("loads", "updates"), "updates": ("loads", "stores")}
_PAST = {"loads": "loaded", "stores": "stored", "updates": "updated atomically"}
LAST_STORE = "last store"


@dataclass(frozen=True)
class Site:
    file: str
    line: int

    def finding(self, output: str, kind: str, message: str, box: list[list[int]] | None = None) -> Finding:
        return Finding(output, kind, box, f"{os.path.basename(self.file)}:{self.line}: {message}", self.file, self.line)


def current_site() -> Site:
    frame = sys._getframe()
    while frame.f_code not in KERNEL_CODE and frame.f_back:
        frame = frame.f_back
    return Site(os.path.abspath(frame.f_code.co_filename), frame.f_lineno)


@dataclass(frozen=True)
class Problem:
    site: Site
    kind: str
    tensor: str
    message: str


class Memory:
    def __init__(self, tensors: Mapping[str, Any]) -> None:
        self.tensors = tensors
        self.shadows: dict[int, Shadow] = {}
        self.problems: dict[tuple[Site, str, str], Problem] = {}
        self.undefined: dict[Site, tuple[int, str]] = {}
        """The mark and the description of each load that left lanes undefined."""
        self.sites: dict[Shadow, Site] = {}
        """The first store into each allocation or, failing that, the kernel that was given it."""
        self.holds_lock = False
        self._regions: list[Region] = []
        self._grid: tuple[int, ...] = ()
        self._launch = 1
        self._program = 0

    def begin_launch(self, grid: tuple[int, ...]) -> None:
        self._regions = []
        self._grid = grid
        self._launch = self._program + 1

    def begin_program(self) -> None:
        self._program += 1
        self.holds_lock = False

    def pointer(self, parameter: str, tensor: Any, kernel: Site) -> int:
        storage = tensor.untyped_storage()
        shadow = self.shadows.setdefault(storage.data_ptr(), Shadow(storage, tensor.element_size()))
        self.sites.setdefault(shadow, kernel)
        self._regions.append(region_of(self._name(tensor) or parameter, tensor, shadow))
        return len(self._regions) << TAG_SHIFT | int(tensor.data_ptr())

    def _name(self, tensor: Any) -> str | None:
        for name, known in self.tensors.items():
            if 0 <= tensor.data_ptr() - known.data_ptr() < span(known) * known.element_size():
                return name
        return None

    def _program_text(self, program: int) -> str:
        index = np.unravel_index(program - self._launch, self._grid)
        return f"program ({', '.join(map(str, index))})"

    def _report(self, kind: str, tensor: str, message: str) -> None:
        site = current_site()
        problem = Problem(site, kind, tensor, f"{self._program_text(self._program)} {message}")
        self.problems.setdefault((site, kind, tensor), problem)

    def mark(self, pointers: Array, mask: Array) -> int:
        """The mark for the lanes that the current load leaves undefined."""
        site = current_site()
        if site not in self.undefined:
            pointer = int(pointers[~mask][0])
            tag = pointer >> TAG_SHIFT
            place = self._regions[tag - 1].place(pointer & ADDRESS_BITS) if 0 < tag <= len(self._regions) else "memory"
            text = f"{self._program_text(self._program)} loads {place} under a false mask with no `other`"
            self.undefined[site] = (MARKS[len(self.undefined) % len(MARKS)], text)
        return self.undefined[site][0]

    def admit(self, access: str, pointers: Array, mask: Array, width: int, changes: Callable[[Array], Array]) -> Array:
        """Checks an access, and returns the mask of the lanes that are safe to carry out.

        For a store, `changes` gives the lanes of a mask whose value differs from the one in memory.
        """
        active = pointers[mask].view(np.int64)
        if not active.size:
            return mask
        low = int(active.min())
        tag = low >> TAG_SHIFT
        if 0 < tag <= len(self._regions):
            region = self._regions[tag - 1]
            base = tag << TAG_SHIFT
            if region.owned is None and region.start <= low - base and int(active.max()) - base + width <= region.stop:
                self._touch(access, region, active - base, width, lambda: changes(mask)[mask])
                return mask
        return self._admit_by_lane(access, pointers, mask, width, changes)

    def _admit_by_lane(
        self, access: str, pointers: Array, mask: Array, width: int, changes: Callable[[Array], Array]
    ) -> Array:
        addresses = pointers.view(np.int64) & ADDRESS_BITS
        safe = np.zeros(mask.shape, bool)
        for region, lanes in self._by_region(access, pointers, mask):
            inside = lanes & region.holds(addresses, width)
            outside = addresses[lanes & ~inside]
            if outside.size:
                message = f"{access} {region.place(int(outside[0]))}, outside the tensor"
                self._report("out_of_bounds", region.name, message)
            self._touch(access, region, addresses[inside], width, lambda kept=inside: changes(kept)[kept])  # type: ignore[misc]
            safe |= inside
        return safe

    def _by_region(self, access: str, pointers: Array, mask: Array) -> Iterator[tuple[Region, Array]]:
        tags = pointers >> np.uint64(TAG_SHIFT)
        for tag in np.unique(tags[mask]).tolist():
            lanes = mask & (tags == tag)
            if tag == 0:
                yield from self._by_address(pointers.view(np.int64), lanes)
            elif tag <= len(self._regions):
                yield self._regions[tag - 1], lanes
            else:
                self._report("out_of_bounds", "", f"{access} an address that is far from every tensor")

    def _by_address(self, addresses: Array, lanes: Array) -> Iterator[tuple[Region, Array]]:
        """For pointers that were made from integers, such as a table of `data_ptr()`."""
        for name, tensor in self.tensors.items():
            if not any(region.start == tensor.data_ptr() for region in self._regions):
                self.pointer(name, tensor, current_site())
        for region in self._regions:
            inside = lanes & region.holds(addresses, 1)
            lanes = lanes & ~inside
            yield region, inside
        if lanes.any():
            raise AscendError("a pointer made from an integer is in no tensor that the kernel was given", Stage.KERNEL)

    def _touch(self, access: str, region: Region, addresses: Array, width: int, changed: Callable[[], Array]) -> None:
        shadow = region.shadow
        cells = shadow.cells(addresses, width)
        if access == "loads" and LAST_STORE in shadow.tables:
            # A program reads back its own store, and any other store there is checked against that.
            cells = cells[shadow.tables[LAST_STORE][cells] != self._program]
        for earlier in _RIVALS[access]:
            self._race(access, earlier, region, cells)
        if access == "stores":
            if "stores" not in shadow.tables:
                self.sites[shadow] = current_site()
            if shadow.rival("stores", cells, self._launch, self._program):
                self._race(access, "stores", region, cells[changed().repeat(width // shadow.cell)])
            shadow.table(LAST_STORE)[cells] = self._program
        shadow.claim(access, cells, self._launch, self._program)

    def _race(self, access: str, earlier: str, region: Region, cells: Array) -> None:
        shadow = region.shadow
        rival = shadow.rival(earlier, cells, self._launch, self._program)
        if rival is None or self.holds_lock:
            return
        cell, program = rival
        place = region.place(shadow.start + cell * shadow.cell)
        what = "stored another value" if access == earlier else _PAST[earlier]
        message = f"{access} {place}, where {self._program_text(program)} {what}; programs run in any order"
        self._report("nondeterministic", region.name, message)
