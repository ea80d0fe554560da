"""Run:ai's flags, old and new. A command has those whose field is in its kind of spec."""

from typing import NamedTuple

from muster.cli.submit import values
from muster.cli.submit.values import Parse, boolean, cores, negated_boolean, number, pair, record, seconds, whole, words
from muster.proto.api.submission import UpdatableSpec


class Flag(NamedTuple):
    names: str
    path: str
    """In the spec. One that ends in [] is a list, and its flag may be repeated."""
    metavar: str
    """Empty for a switch."""
    help: str
    parse: Parse = str

    @property
    def name(self) -> str:
        return self.names.split()[0]

    @property
    def parameter(self) -> str:
        return self.name.split("/")[0].lstrip("-").replace("-", "_")


_URL = record(
    {
        "container": ("container", whole),
        "url": "url",
        "name": "name",
        "tool-type": "toolType",
        "tool-name": "toolName",
        "authusers": ("authorizedUsers", lambda text: text.split(":")),
        "authgroups": ("authorizedGroups", lambda text: text.split(":")),
    },
    "container",
)
_PORT = record(
    {"container": ("container", whole), "service-type": "serviceType", "external": ("external", whole)}, "container"
)
_SERVING_PORT = record({"container": ("container", whole), "protocol": "protocol"}, "container")
_TOLERATION = record({**{key: key for key in ("key", "operator", "value", "effect")}, "seconds": ("seconds", whole)})
_CLAIM = {"claimname": "claimName", "path": "path"}
_EXISTING_PVC = record({**_CLAIM, "ro": ("readOnly", boolean)}, "claimname", "path", existingPvc=True)
_NEW_PVC = record(
    {
        **_CLAIM,
        "size": "claimInfo.size",
        "storageclass": "claimInfo.storageClass",
        "accessmode-rwo": ("claimInfo.accessModes.readWriteOnce", boolean),
        "accessmode-rom": ("claimInfo.accessModes.readOnlyMany", boolean),
        "accessmode-rwm": ("claimInfo.accessModes.readWriteMany", boolean),
        "ro": ("readOnly", boolean),
        "ephemeral": ("ephemeral", boolean),
    },
    "path",
    "size",
)
_HOST_PATH = record(
    {
        "path": "path",
        "mount": "mountPath",
        "mount-propagation": "mountPropagation",
        "readwrite": ("readOnly", negated_boolean),
    },
    "path",
    "mount",
    readOnly=True,
)
_NFS = record(
    {"server": "server", "path": "path", "mountpath": "mountPath", "readwrite": ("readOnly", negated_boolean)},
    "server",
    "path",
    "mountpath",
    readOnly=True,
)
_SECRET = record({"name": "secret", "path": "mountPath", "default-mode": "defaultMode"}, "name", "path")
_CONFIG_MAP = record({"name": "configMap", "path": "mountPath", "subpath": "subPath"}, "name", "path")
_EMPTY_DIR = record({"name": "name", "path": "path", "medium": "medium", "sizelimit": "sizeLimit"}, "path")
_GIT = record(
    {"rev": "revision", "secret": "passwordSecret", **{key: key for key in ("name", "repository", "branch", "path")}},
    "repository",
    "path",
)
_PROBE = record(
    {
        "port": ("handler.httpGet.port", whole),
        "path": "handler.httpGet.path",
        "scheme": "handler.httpGet.scheme",
        "initial-delay": ("initialDelaySeconds", seconds),
        "period": ("periodSeconds", seconds),
        "timeout": ("timeoutSeconds", seconds),
        "failure-threshold": ("failureThreshold", whole),
    },
    "port",
)

# fmt: off
FLAGS = (
    Flag("--image -i", "image", "IMAGE", "The container image."),
    Flag("--image-pull-policy", "imagePullPolicy", "POLICY", "Always, IfNotPresent or Never."),
    Flag("--image-pull-secret", "imagePullSecrets[]", "NAME", "A registry's Secret.", lambda name: {"name": name}),
    Flag("--working-dir", "workingDir", "PATH", "Where the command starts."),
    Flag("--create-home-dir/--no-create-home-dir", "createHomeDir", "", "Give it a temporary home folder."),
    Flag("--environment --environment-variable -e", "environmentVariables[]", "NAME=VALUE", "A variable.", pair()),
    Flag("--env-secret", "environmentVariables[]", "VAR=NAME,key=KEY", "From a Secret.", values.from_source("secret")),
    Flag("--env-configmap", "environmentVariables[]", "VAR=NAME,key=KEY", "From a ConfigMap.",
         values.from_source("configMap")),
    Flag("--label", "labels[]", "NAME=VALUE", "A label of its pods.", pair()),
    Flag("--annotation", "annotations[]", "NAME=VALUE", "An annotation of its pods.", pair()),
    Flag("--stdin", "stdin", "", "Keep the container's input open."),
    Flag("--tty -t", "tty", "", "Give the container a terminal."),

    Flag("--gpu-devices-request --gpu -g", "compute.gpuDevicesRequest", "N", "GPUs per pod: 2, or 0.5.", number),
    Flag("--gpu-request-type", "compute.gpuRequestType", "TYPE", "portion or memory. Other flags imply it."),
    Flag("--gpu-portion-request", "compute.gpuPortionRequest", "FRACTION", "Its part of each GPU.", number),
    Flag("--gpu-portion-limit", "compute.gpuPortionLimit", "FRACTION", "The part that it may grow to.", number),
    Flag("--gpu-memory-request --gpu-memory", "compute.gpuMemoryRequest", "SIZE", "Its memory on each GPU: 4G."),
    Flag("--gpu-memory-limit", "compute.gpuMemoryLimit", "SIZE", "The GPU memory that it may grow to."),
    Flag("--mig-profile", "compute.migProfile", "PROFILE", "A MIG device, such as 1g.10gb."),
    Flag("--cpu-core-request --cpu", "compute.cpuCoreRequest", "CORES", "CPU per pod: 4, or 500m.", cores),
    Flag("--cpu-core-limit --cpu-limit", "compute.cpuCoreLimit", "CORES", "The most CPU per pod.", cores),
    Flag("--cpu-memory-request --memory", "compute.cpuMemoryRequest", "SIZE", "Memory per pod: 16G."),
    Flag("--cpu-memory-limit --memory-limit", "compute.cpuMemoryLimit", "SIZE", "The most memory per pod."),
    Flag("--large-shm", "compute.largeShmRequest", "", "Mount a large /dev/shm."),
    Flag("--extended-resource", "compute.extendedResources[]", "NAME=N", "Another resource.",
         pair("resource", "quantity")),

    Flag("--node-pools", "nodePools[]", "POOL,...", "Pools to try, in order.", words),
    Flag("--node-type", "nodeType", "TYPE", "Only nodes with this run.ai/type label."),
    Flag("--toleration", "tolerations[]", "key=,operator=,...", "Also value, effect and seconds.", _TOLERATION),
    Flag("--priority", "priorityClass", "CLASS", "Such as train, build or inference."),
    Flag("--preemptibility", "preemptibility", "KIND", "preemptible or non-preemptible."),
    Flag("--preemptible", "preemptibility", "", "It may borrow GPUs, and be evicted.", lambda _: "preemptible"),
    Flag("--category", "category", "NAME", "A category for reports."),

    Flag("--existing-pvc", "storage.pvc[]", "claimname=,path=", "Mount a claim. Add ro to only read.", _EXISTING_PVC),
    Flag("--new-pvc", "storage.pvc[]", "size=,path=,...",
         "Also claimname, storageclass, accessmode-rwo|rom|rwm, ro and ephemeral.", _NEW_PVC),
    Flag("--secret-volume", "storage.secretVolume[]", "name=,path=", "Mount a Secret.", _SECRET),
    Flag("--configmap-map-volume --configmap-volume", "storage.configMapVolume[]", "name=,path=", "Mount a ConfigMap.",
         _CONFIG_MAP),
    Flag("--empty-dir-volume", "storage.emptyDirVolume[]", "path=,...", "Also medium and sizelimit.", _EMPTY_DIR),
    Flag("--host-path", "storage.hostPath[]", "path=,mount=", "A node's folder. Add readwrite to write.", _HOST_PATH),
    Flag("--volume -v", "storage.hostPath[]", "PATH:MOUNT[:ro]", "The same, in short.", values.host_volume),
    Flag("--nfs", "storage.nfs[]", "server=,path=,mountpath=", "An export. Add readwrite to write.", _NFS),
    Flag("--git-sync", "storage.git[]", "repository=,path=,...", "Also branch, rev and secret.", _GIT),

    Flag("--external-url", "exposedUrls[]", "container=PORT,...",
         "A tool for `muster connect`. Also name, authusers=A:B and authgroups.", _URL),
    Flag("--port", "ports[]", "container=PORT,...", "A Service. Also service-type and external.", _PORT),
    Flag("--readiness-probe", "probes.readiness", "port=,path=,...",
         "Also scheme, initial-delay, period, timeout and failure-threshold.", _PROBE),

    Flag("--run-as-uid", "security.runAsUid", "ID", "The container's user.", whole),
    Flag("--run-as-gid", "security.runAsGid", "ID", "The container's group.", whole),
    Flag("--supplemental-groups", "security.supplementalGroups", "ID,...", "Its further groups."),
    Flag("--run-as-non-root", "security.runAsNonRoot", "", "Refuse to start as root."),
    Flag("--allow-privilege-escalation/--prevent-privilege-escalation", "security.allowPrivilegeEscalation", "",
         "Whether programs such as sudo work."),
    Flag("--read-only-root-filesystem", "security.readOnlyRootFilesystem", "", "It may write only to volumes."),
    Flag("--capability", "security.capabilities[]", "NAME,...", "Linux capabilities to add.", words),
    Flag("--seccomp-profile", "security.seccompProfileType", "TYPE", "RuntimeDefault or Unconfined."),
    Flag("--host-ipc", "security.hostIpc", "", "Share the node's IPC."),
    Flag("--host-network", "security.hostNetwork", "", "Share the node's network."),
    Flag("--service-account", "security.serviceAccount", "NAME", "Its Kubernetes service account."),

    Flag("--backoff-limit", "backoffLimit", "N", "Retries before it has failed.", whole),
    Flag("--restart-policy", "restartPolicy", "POLICY", "Always, OnFailure or Never."),
    Flag("--terminate-after-preemption", "terminateAfterPreemption", "", "Not supported: it is refused."),
    Flag("--termination-grace-period", "terminationGracePeriodSeconds", "TIME", "Time to checkpoint: 90s.", seconds),
    Flag("--auto-deletion-time-after-completion", "autoDeletionTimeAfterCompletionSeconds", "TIME",
         "Not supported: it is refused.", seconds),
    Flag("--completions --runs", "completions", "N", "Runs in a sweep.", whole),
    Flag("--parallelism", "parallelism", "N", "Runs at a time.", whole),

    Flag("--workers", "numWorkers", "N", "Worker pods, besides the master. Default: 1.", whole),
    Flag("--min-replicas", "minReplicas", "N", "The fewest workers of an elastic training.", whole),
    Flag("--max-replicas", "maxReplicas", "N", "The most workers of an elastic training.", whole),
    Flag("--slots-per-worker", "slotsPerWorker", "N", "MPI slots on each worker.", whole),
    Flag("--clean-pod-policy", "cleanPodPolicy", "POLICY", "Pods to delete at the end: None, All or Running."),

    Flag("--serving-port", "servingPort", "PORT", "Or container=PORT,protocol=http|grpc.", _SERVING_PORT),
    Flag("--min-scale --min-replicas", "autoscaling.minReplicas", "N", "The fewest replicas.", whole),
    Flag("--max-scale --max-replicas", "autoscaling.maxReplicas", "N", "The most replicas.", whole),
    Flag("--initial-replicas", "autoscaling.initialReplicas", "N", "Replicas at the start.", whole),
    Flag("--metric", "autoscaling.metric", "NAME", "What to scale by, such as concurrency."),
    Flag("--metric-threshold --target", "autoscaling.metricThreshold", "N", "Its target for each replica.", whole),
)
# fmt: on


def flags_of(spec: type[UpdatableSpec]) -> list[Flag]:
    return [flag for flag in FLAGS if flag.path.removesuffix("[]").split(".")[0] in spec.__struct_encode_fields__]
