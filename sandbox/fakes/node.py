"""A fake node: it pulls the images of each pod, runs the real programs, and reports status as a kubelet does."""

import json
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import Enum, auto

from sandbox.fakes.cache import ClusterCache
from sandbox.fakes.controller import FakeController
from sandbox.fakes.crash_loop import CrashLoop, compute_backoff_seconds
from sandbox.fakes.image_pull import PulledImage, PullError, pull_image
from sandbox.fakes.pod_inputs import MissingInputError, read_volume_files, resolve_environment
from sandbox.fakes.pod_process import PodProcess
from sandbox.objects import (
    CONFIG_MAPS,
    EVENTS,
    NODES,
    PODS,
    SECRETS,
    Kind,
    KubernetesObject,
    build_condition,
    get_namespace,
    get_object_key,
    get_timestamp,
    is_condition_true,
    is_terminating,
)
from sandbox.settings import PULL_LOG_NAME

_NODE_NAME = "fake-node"
_NODE_CAPACITY = {"cpu": "4000", "memory": "16Ti", "ephemeral-storage": "16Ti", "pods": "5000", "nvidia.com/gpu": "64"}
_PROCESS_BACKOFF_SECONDS = 1.5  # Shorter than a kubelet's, because Knative's programs exit while their webhook starts.
_BACKOFF_POLL_SECONDS = 0.5
_EXIT_POLL_SECONDS = 1
_READINESS_POLL_SECONDS = 0.1


class _ContainerHealth(Enum):
    READY = auto()
    NOT_READY = auto()
    CRASHED = auto()


@dataclass
class _PodState:
    """What the node records about a pod. `last_pull_time` and `last_crash_time` are monotonic, and 0 means never."""

    start_timestamp: str = field(default_factory=get_timestamp)
    images: dict[str, PulledImage] = field(default_factory=dict)  # By image reference.
    pull_errors: dict[str, str] = field(default_factory=dict)  # By image reference.
    mount_errors: dict[str, str] = field(default_factory=dict)  # By volume name.
    pending_pull: Future[None] | None = None
    last_pull_time: float = 0
    failed_pull_count: int = 0
    crash_loops: dict[str, CrashLoop] = field(default_factory=dict)  # By container name.
    container_start_timestamps: dict[str, str] = field(default_factory=dict)  # By container name.
    restart_count: int = 0  # This and the following attributes describe the pod's real program.
    last_crash_time: float = 0
    last_exit_code: int = 1

    def record_crash(self) -> None:
        self.restart_count += 1
        self.last_crash_time = time.monotonic()

    def is_in_crash_backoff(self) -> bool:
        return time.monotonic() - self.last_crash_time < _PROCESS_BACKOFF_SECONDS


class FakeNode(FakeController):
    """Registers a Node, and acts as the kubelet of the pods that are scheduled on it."""

    kinds = (PODS,)
    dependency_kinds = (SECRETS, CONFIG_MAPS)

    def __init__(self, cache: ClusterCache) -> None:
        super().__init__(cache)
        self._pod_states: dict[str, _PodState] = {}  # By pod UID.
        self._processes: dict[tuple[str, str], PodProcess] = {}  # By namespace and upstream repository.
        self._pull_executor = ThreadPoolExecutor(max_workers=4)
        self._register_node()

    def prepare_iteration(self) -> bool:
        """Stop the processes and discard the state of deleted pods."""
        active_uids = {pod["metadata"]["uid"] for pod in self.cache.list_objects(PODS) if not is_terminating(pod)}
        for process_key, process in list(self._processes.items()):
            if process.pod["metadata"]["uid"] not in active_uids:
                self._processes.pop(process_key).stop()
        self._pod_states = {uid: state for uid, state in self._pod_states.items() if uid in active_uids}
        if self._processes:
            self.requeue_after(_EXIT_POLL_SECONDS)
        return True

    def reconcile(self, kind: Kind, pod: KubernetesObject) -> None:
        if pod["spec"].get("nodeName") != _NODE_NAME:
            return
        uid = pod["metadata"]["uid"]
        if is_terminating(pod):
            if pod["metadata"]["deletionGracePeriodSeconds"]:
                self.cache.delete_object(PODS, *get_object_key(pod), gracePeriodSeconds=0, preconditions={"uid": uid})
        elif pod["status"]["phase"] not in ("Succeeded", "Failed"):
            state = self._pod_states.setdefault(uid, _PodState())
            self._schedule_pull(pod, state)
            if state.last_pull_time:
                self._update_pod_status(pod, state)

    def _register_node(self) -> None:
        architecture = self.cache.settings.architecture
        labels = {"kubernetes.io/os": "linux", "kubernetes.io/arch": architecture, "kubernetes.io/hostname": _NODE_NAME}
        version = self.cache.client.request("GET", "/version")["gitVersion"]
        node = self.cache.apply_object(NODES, {"metadata": {"name": _NODE_NAME, "labels": labels}})
        status = {
            "capacity": _NODE_CAPACITY,
            "allocatable": _NODE_CAPACITY,
            "nodeInfo": {"operatingSystem": "linux", "architecture": architecture, "kubeletVersion": version},
            "conditions": [build_condition({}, "Ready", True)],
        }
        self.cache.set_status(NODES, node, status)

    def _schedule_pull(self, pod: KubernetesObject, state: _PodState) -> None:
        """Start to pull the missing images of `pod`, unless a pull is in progress or in backoff."""
        if state.pending_pull:
            if not state.pending_pull.done():
                return
            completed_pull = state.pending_pull
            state.pending_pull = None
            completed_pull.result()  # Raises an unexpected exception of the worker thread.
        missing_references = [reference for reference in _list_images(pod) if reference not in state.images]
        if not missing_references:
            return
        if state.failed_pull_count:
            retry_time = state.last_pull_time + compute_backoff_seconds(state.failed_pull_count)
            if (remaining_seconds := retry_time - time.monotonic()) > 0:
                self.requeue_after(remaining_seconds)
                return
        state.pending_pull = self._pull_executor.submit(self._pull_images, pod, state, missing_references)
        state.pending_pull.add_done_callback(lambda _: self.change_event.set())

    def _pull_images(self, pod: KubernetesObject, state: _PodState, references: list[str]) -> None:
        settings = self.cache.settings
        pull_secrets = []
        for secret_reference in pod["spec"].get("imagePullSecrets", []):
            if secret := self.cache.get_object(SECRETS, get_namespace(pod), secret_reference["name"]):
                pull_secrets.append(secret)
        for reference in references:
            try:
                image = pull_image(reference, pull_secrets, settings.registry_ca_files, settings.architecture)
            except PullError as error:
                self._log_pull(pod, reference, str(error))
                if state.pull_errors.get(reference) != str(error):
                    state.pull_errors[reference] = str(error)
                    self._create_warning_event(pod, "Failed", f'Failed to pull image "{reference}": {error}')
            else:
                state.images[reference] = image
                self._log_pull(pod, reference, "pulled")
        if any(reference not in state.images for reference in references):
            state.failed_pull_count += 1
        state.last_pull_time = time.monotonic()

    def _log_pull(self, pod: KubernetesObject, reference: str, outcome: str) -> None:
        namespace, name = get_object_key(pod)
        with (self.cache.cluster_directory / PULL_LOG_NAME).open("a") as log_stream:
            log_stream.write(json.dumps([f"{namespace}/{name}", reference, outcome]) + "\n")

    def _create_warning_event(self, pod: KubernetesObject, reason: str, message: str) -> None:
        namespace, name = get_object_key(pod)
        uid = pod["metadata"]["uid"]
        timestamp = get_timestamp()
        event = {
            "metadata": {"generateName": f"{name}."},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": name, "uid": uid},
            "type": "Warning",
            "count": 1,
            "reason": reason,
            "message": message,
            "firstTimestamp": timestamp,
            "lastTimestamp": timestamp,
            "source": {"component": "kubelet"},
        }
        self.cache.client.request("POST", EVENTS.build_path(namespace), event)

    def _update_pod_status(self, pod: KubernetesObject, state: _PodState) -> None:
        init_statuses = []
        is_initialized = True
        for container in pod["spec"].get("initContainers", []):
            is_sidecar = container.get("restartPolicy") == "Always"
            init_status = self._sync_container(
                pod, state, container, runs_to_completion=not is_sidecar, can_start=is_initialized
            )
            init_statuses.append(init_status)
            is_initialized = init_status["ready"]
        runs_to_completion = pod["spec"]["restartPolicy"] != "Always"
        container_statuses = [
            self._sync_container(pod, state, container, runs_to_completion=runs_to_completion, can_start=is_initialized)
            for container in pod["spec"]["containers"]
        ]
        phase = _compute_phase(container_statuses, pod["spec"]["restartPolicy"])
        if phase in ("Succeeded", "Failed"):
            container_statuses = [status | {"ready": False} for status in container_statuses]
        is_ready = all(status["ready"] for status in container_statuses)
        not_ready_reason = "PodCompleted" if phase == "Succeeded" else "ContainersNotReady"
        conditions = [
            build_condition(pod, "Initialized", is_initialized, "ContainersNotInitialized"),
            build_condition(pod, "Ready", is_ready, not_ready_reason),
            build_condition(pod, "ContainersReady", is_ready, not_ready_reason),
            build_condition(pod, "PodScheduled", True),
        ]
        pod_status = {
            "phase": phase,
            "startTime": state.start_timestamp,
            "conditions": [condition | {"lastProbeTime": None} for condition in conditions],
            "containerStatuses": container_statuses,
            "initContainerStatuses": init_statuses or None,
        }
        self.cache.set_status(PODS, pod, pod_status)

    def _sync_container(
        self,
        pod: KubernetesObject,
        state: _PodState,
        container: KubernetesObject,
        *,
        runs_to_completion: bool,
        can_start: bool,
    ) -> KubernetesObject:
        """Start or restart `container` if it can run, and return its status."""
        status = {
            "name": container["name"],
            "image": container["image"],
            "imageID": "",
            "restartCount": 0,
            "lastState": {},
            "ready": False,
            "started": False,
        }
        if not can_start:
            return status | {"state": _build_waiting_state("PodInitializing")}
        if waiting_state := self._check_images(pod, state, container) or self._check_inputs(pod, state, container):
            return status | {"state": waiting_state}

        image = state.images[container["image"]]
        uid = pod["metadata"]["uid"]
        status["imageID"] = image.image_id
        status["containerID"] = f"fake://{uid}-{container['name']}"
        is_first_container = container is pod["spec"]["containers"][0]
        if is_first_container:
            self.cache.upstream_image_names[uid] = image.upstream_name
        must_crash = not image.is_executable or any(
            substring in container["image"] or substring in image.upstream_name
            for substring in self.cache.settings.crashing_images
        )
        if is_first_container and not runs_to_completion:
            health = self._sync_process(pod, state, image, must_crash)
        else:
            health = _ContainerHealth.CRASHED if must_crash else _ContainerHealth.READY

        if must_crash and pod["spec"]["restartPolicy"] == "Never":
            return status | {"state": _build_terminated_state(state, 1, "Error")}
        namespace, name = get_object_key(pod)
        backoff_message = f"back-off restarting failed container={container['name']} pod={name}_{namespace}({uid})"
        if must_crash:
            crash_loop = state.crash_loops.setdefault(container["name"], CrashLoop())
            is_ready_while_running = not runs_to_completion and not _is_probed(pod, container)
            status |= crash_loop.advance_status(backoff_message, is_ready_while_running=is_ready_while_running)
            self.requeue_after(crash_loop.remaining_seconds)
            return status
        if state.restart_count and is_first_container:
            status["restartCount"] = state.restart_count
            status["lastState"] = _build_terminated_state(state, state.last_exit_code, "Error")
        if health is _ContainerHealth.CRASHED:
            return status | {"state": _build_waiting_state("CrashLoopBackOff", backoff_message)}
        if runs_to_completion:
            return status | {"ready": True, "state": _build_terminated_state(state, 0, "Completed")}
        start_timestamp = state.container_start_timestamps.setdefault(container["name"], get_timestamp())
        running_state = {"running": {"startedAt": start_timestamp}}
        return status | {"ready": health is _ContainerHealth.READY, "started": True, "state": running_state}

    def _check_images(
        self, pod: KubernetesObject, state: _PodState, container: KubernetesObject
    ) -> KubernetesObject | None:
        """Return the waiting state of `container` if an image that it needs has not been pulled."""
        for reference in [*_list_volume_images(pod), container["image"]]:
            if reference in state.images:
                continue
            pull_error = state.pull_errors.get(reference)
            if not pull_error:
                return _build_waiting_state("ContainerCreating")
            if time.monotonic() - state.last_pull_time < _BACKOFF_POLL_SECONDS:
                self.requeue_after(_BACKOFF_POLL_SECONDS)
                return _build_waiting_state("ErrImagePull", pull_error)
            message = f'Back-off pulling image "{reference}": ErrImagePull: {pull_error}'
            return _build_waiting_state("ImagePullBackOff", message)
        return None

    def _check_inputs(
        self, pod: KubernetesObject, state: _PodState, container: KubernetesObject
    ) -> KubernetesObject | None:
        """Return the waiting state of `container` if a Secret or a ConfigMap that it needs is missing."""
        reported_statuses = pod["status"].get("initContainerStatuses", []) + pod["status"].get("containerStatuses", [])
        if any(status["name"] == container["name"] and "containerID" in status for status in reported_statuses):
            return None  # A container that has been created no longer needs its inputs.
        for volume in pod["spec"].get("volumes", []):
            try:
                read_volume_files(self.cache, pod, volume)
            except MissingInputError as error:
                if state.mount_errors.get(volume["name"]) != str(error):
                    state.mount_errors[volume["name"]] = str(error)
                    message = f'MountVolume.SetUp failed for volume "{volume["name"]}" : {error}'
                    self._create_warning_event(pod, "FailedMount", message)
                return _build_waiting_state("ContainerCreating")
        try:
            resolve_environment(self.cache, pod, container)
        except MissingInputError as error:
            return _build_waiting_state("CreateContainerConfigError", str(error))
        return None

    def _sync_process(
        self, pod: KubernetesObject, state: _PodState, image: PulledImage, must_crash: bool
    ) -> _ContainerHealth:
        """Start, replace or stop the real program for `image`, if it has one, and return the container's health.

        To save CPU time, all replicas of a program share one process, which belongs to the newest pod.
        """
        repository = image.upstream_name.rpartition(":")[0]
        command = self._find_command(repository)
        process_key = (get_namespace(pod), repository)
        uid = pod["metadata"]["uid"]

        process = self._processes.get(process_key)
        if process and process.pod["metadata"]["uid"] == uid:
            exit_code = process.exit_code
            if exit_code is not None:
                state.record_crash()
                state.last_exit_code = exit_code
            if must_crash or process.command != command or exit_code is not None:
                self._processes.pop(process_key).stop()
        elif process and command and not must_crash:
            is_new_pod = uid not in self.cache.process_pod_uids
            if is_new_pod and not _is_same_revision(process.pod, pod):
                self._processes.pop(process_key).stop()

        if must_crash or not command:
            self.cache.process_pod_uids.discard(uid)
            return _ContainerHealth.CRASHED if must_crash else _ContainerHealth.READY
        self.cache.process_pod_uids.add(uid)
        if process_key not in self._processes:
            if state.is_in_crash_backoff():
                self.requeue_after(_BACKOFF_POLL_SECONDS)
                return _ContainerHealth.CRASHED
            self._processes[process_key] = PodProcess(self.cache, pod, command, state.images)
            self.requeue_after(_EXIT_POLL_SECONDS)
        if self._processes[process_key].probe_readiness():
            return _ContainerHealth.READY
        self.requeue_after(_READINESS_POLL_SECONDS)
        # A ready pod stays ready while the shared process restarts for another replica.
        return _ContainerHealth.READY if is_condition_true(pod, "Ready") else _ContainerHealth.NOT_READY

    def _find_command(self, repository: str) -> list[str] | None:
        for repository_suffix, command in self.cache.settings.image_commands.items():
            if repository.endswith(repository_suffix):
                return command
        return None


def _list_volume_images(pod: KubernetesObject) -> list[str]:
    return [volume["image"]["reference"] for volume in pod["spec"].get("volumes", []) if "image" in volume]


def _list_images(pod: KubernetesObject) -> list[str]:
    """Return the image references of `pod` in the order of their pulls, without duplicates."""
    containers = pod["spec"].get("initContainers", []) + pod["spec"]["containers"]
    references = _list_volume_images(pod) + [container["image"] for container in containers]
    return list(dict.fromkeys(references))


def _is_same_revision(pod: KubernetesObject, other_pod: KubernetesObject) -> bool:
    has_same_image = pod["spec"]["containers"][0]["image"] == other_pod["spec"]["containers"][0]["image"]
    return bool(has_same_image and pod["metadata"].get("labels") == other_pod["metadata"].get("labels"))


def _is_probed(pod: KubernetesObject, container: KubernetesObject) -> bool:
    """In a Knative revision's pod, queue-proxy probes the user's container."""
    has_queue_proxy = any(other["name"] == "queue-proxy" for other in pod["spec"]["containers"])
    return has_queue_proxy or "readinessProbe" in container or "startupProbe" in container


def _compute_phase(container_statuses: list[KubernetesObject], restart_policy: str) -> str:
    if restart_policy != "Always" and all("terminated" in status["state"] for status in container_statuses):
        if not any(status["state"]["terminated"]["exitCode"] for status in container_statuses):
            return "Succeeded"
        if restart_policy == "Never":
            return "Failed"
    if all("containerID" in status for status in container_statuses):
        return "Running"
    return "Pending"


def _build_waiting_state(reason: str, message: str = "") -> KubernetesObject:
    details = {"reason": reason}
    if message:
        details["message"] = message
    return {"waiting": details}


def _build_terminated_state(state: _PodState, exit_code: int, reason: str) -> KubernetesObject:
    timestamp = state.start_timestamp
    return {"terminated": {"exitCode": exit_code, "reason": reason, "startedAt": timestamp, "finishedAt": timestamp}}
