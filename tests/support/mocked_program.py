"""Runs a Pulumi program as a preview under Pulumi's mocks, and records what it registers."""

import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pulumi
from pulumi.runtime import rpc
from pulumi.runtime.mocks import MockMonitor
from pulumi.runtime.stack import run_in_stack

from sealift.oci import Reference

BUILT_IMAGE_DIGEST = "sha256:" + "ab" * 32


@dataclass(frozen=True)
class Registration:
    """One registered resource. `request` is the RPC, and `dependencies` are keys of `FakeEngine.registrations`."""

    request: object
    inputs: dict
    dependencies: list[str]


class FakeMocks(pulumi.runtime.Mocks):
    """Returns each resource's inputs as its outputs, a digest for each built image, and `stored_resources` as state."""

    def __init__(self, stored_resources):
        self._stored_resources = stored_resources

    def new_resource(self, args):
        if args.typ == "docker:index/image:Image":
            repository = Reference.parse(args.inputs["imageName"]).name
            return args.name, {"repoDigest": f"{repository}@{BUILT_IMAGE_DIGEST}"}
        return args.name, args.inputs

    def call(self, args):
        assert args.token == "pulumi:pulumi:readStackResourceOutputs"
        return {"outputs": self._stored_resources}


class FakeEngine(MockMonitor):
    """Records custom resources and components' outputs, each by `Kind name`, and the names of hooks."""

    def __init__(self, stored_resources):
        super().__init__(FakeMocks(stored_resources))
        self.registrations = {}
        self.component_outputs = {}
        self.hook_names = []
        self._keys_by_urn = {}

    def RegisterResource(self, request):
        response = super().RegisterResource(request)
        key = f"{request.type.rpartition(':')[2]} {request.name}"
        self._keys_by_urn[response.urn] = key
        if request.custom:
            assert key not in self.registrations, f"{key} is registered twice"
            dependencies = [self._keys_by_urn[urn] for urn in request.dependencies]
            self.registrations[key] = Registration(request, rpc.deserialize_properties(request.object), dependencies)
        return response

    def RegisterResourceOutputs(self, request):
        self.component_outputs[self._keys_by_urn[request.urn]] = rpc.deserialize_properties(request.outputs)
        return super().RegisterResourceOutputs(request)

    def RegisterResourceHook(self, request):
        self.hook_names.append(request.name)
        return super().RegisterResourceHook(request)

    def get_inputs(self, key):
        return self.registrations[key].inputs

    def find_transitive_dependencies(self, key):
        direct_dependencies = set(self.registrations[key].dependencies)
        return direct_dependencies.union(*map(self.find_transitive_dependencies, direct_dependencies))


def run_mocked_program(program, stored_resources=None):
    """Run `program`, a function or coroutine function, for the stack `sealift/dev`, and return its `FakeEngine`.

    `stored_resources` is the state: the `type` and `outputs` of each resource, by URN.
    """
    engine = FakeEngine(stored_resources or {})
    worker_loops = []
    worker_loops_lock = threading.Lock()

    def create_worker_loop():
        """The mocks would otherwise create a loop on each worker thread, and never close it."""
        with worker_loops_lock:
            worker_loops.append(asyncio.new_event_loop())
            asyncio.set_event_loop(worker_loops[-1])

    async def run_program():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(initializer=create_worker_loop))
        pulumi.runtime.set_mocks(engine.mocks, "sealift", "dev", preview=True, monitor=engine)
        # The mocks' own stack would never call `pulumi.run`'s function.
        pulumi.runtime.settings.set_root_resource(None)
        try:
            await run_in_stack(program)
        finally:
            # The SDK shares these across runs, so the next one would await a failed program's tasks on a closed loop.
            pulumi.runtime.settings.SETTINGS.outputs.clear()
            pulumi.runtime.settings.SETTINGS.rpc_manager.clear()

    try:
        with asyncio.Runner() as runner:
            runner.run(run_program(), context=contextvars.Context())
    finally:
        for worker_loop in worker_loops:
            worker_loop.close()
    return engine
