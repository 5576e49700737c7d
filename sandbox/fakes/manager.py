"""`python -m sandbox.fakes.manager CLUSTER_DIRECTORY`: the process that runs all fake controllers of a cluster."""

import logging
import pkgutil
import sys
import threading
import time
from pathlib import Path

from sandbox.fakes.cache import ClusterCache
from sandbox.fakes.controller import FakeController
from sandbox.fakes.egress_proxy import EgressProxy
from sandbox.fakes.infrastructure import FakeLoadBalancerController, FakeNamespaceCleaner, FakeVolumeProvisioner
from sandbox.fakes.knative import FakeAutoscaler, FakeEventingController, FakeIngressController
from sandbox.fakes.node import FakeNode
from sandbox.fakes.rco import FakeComponentController, FakeOperationController
from sandbox.settings import RELOAD_MARKER_NAME, ClusterSettings

_BUILT_IN_CONTROLLERS = (
    FakeNode,
    FakeLoadBalancerController,
    FakeVolumeProvisioner,
    FakeNamespaceCleaner,
    FakeAutoscaler,
    FakeIngressController,
    FakeEventingController,
    FakeComponentController,
    FakeOperationController,
)
_RELOAD_POLL_SECONDS = 0.1


def run_controllers(cluster_directory: Path) -> None:
    """Run the egress proxy and each controller in a thread, and reload the settings on request. Never returns."""
    cache = ClusterCache(cluster_directory)
    threading.Thread(target=EgressProxy(cache).serve_forever, daemon=True).start()
    extra_classes = [pkgutil.resolve_name(name) for name in cache.settings.extra_controllers]
    controllers: list[FakeController] = [
        controller_class(cache) for controller_class in (*_BUILT_IN_CONTROLLERS, *extra_classes)
    ]
    for controller in controllers:
        threading.Thread(target=controller.run_forever, daemon=True).start()
    reload_marker = cluster_directory / RELOAD_MARKER_NAME
    while True:
        if reload_marker.exists():
            cache.settings = ClusterSettings.load(cluster_directory)
            reload_marker.unlink()
            for controller in controllers:
                controller.change_event.set()
        time.sleep(_RELOAD_POLL_SECONDS)


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    run_controllers(Path(sys.argv[1]))
