"""The controller's dealings with xdist workers."""

from __future__ import annotations

from typing import Any

import pytest

_RESTARTS = "1000"


def _host(spec: Any) -> str:
    return str(spec.ssh or spec.socket or spec.via or "")


class Workers:
    def __init__(self, config: pytest.Config, devices: list[int]) -> None:
        self._devices = devices
        self._hosts: list[str] = []
        self._holders: dict[tuple[str, int], str] = {}
        mode = config.getoption("dist", "no")
        specs = config.getoption("tx", None)
        if mode == "each":
            raise pytest.UsageError("--dist=each would give several results for each case; use -n, or -d with --tx")
        if mode == "no" and specs:
            raise pytest.UsageError("--tx is ignored without -d, so the cases would run here; add -d")
        # xdist's own limit ends a run after a few crashes, and each should cost one case.
        if mode in ("load", "worksteal") and config.getoption("maxworkerrestart", None) is None:
            config.option.maxworkerrestart = _RESTARTS

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: list[Any]) -> None:
        self._hosts = [_host(spec) for spec in specs]
        most = max(map(self._hosts.count, self._hosts), default=0)
        if self._devices and most > len(self._devices):
            raise pytest.UsageError(
                f"--ascend-devices: {most} workers need {most} cards, and {len(self._devices)} are named"
            )

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        host = _host(node.gateway.spec)
        card = next((card for card in self._devices if (host, card) not in self._holders), None)
        if card is not None:
            self._holders[host, card] = node.gateway.id
        node.workerinput.update(ascend_device=card, ascend_neighbours=max(1, self._hosts.count(host)))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """The worker that replaces a crashed one takes over its card."""
        self._holders = {key: holder for key, holder in self._holders.items() if holder != node.gateway.id}
