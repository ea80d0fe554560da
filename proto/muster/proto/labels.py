"""The names of labels, annotations and resources that Muster reads or writes."""

SCHEDULER_NAMES = ("muster", "runai-scheduler", "kai-scheduler")
DEFAULT_POOL = "default"

# On workloads and pods.
QUEUE_LABELS = ("runai/queue", "kai.scheduler/queue", "project")
POD_GROUP = "pod-group-name"
SUB_GROUP = "kai.scheduler/subgroup-name"
MIN_MEMBER = "kai.scheduler/batch-min-member"
POD_ORDER = "kai.scheduler/task-priority"
PRIORITY_CLASS = "priorityClassName"
PREEMPTIBILITY = "kai.scheduler/preemptibility"
TOPOLOGY = "kai.scheduler/topology"
TOPOLOGY_REQUIRED = "kai.scheduler/topology-required-placement"
TOPOLOGY_PREFERRED = "kai.scheduler/topology-preferred-placement"
MAX_RUNTIME = "muster.dev/max-runtime"
NODE_POOLS = "muster.dev/node-pools"

# Shared GPUs.
GPU_FRACTION = "gpu-fraction"
GPU_MEMORY = "gpu-memory"
GPU_DEVICES = "gpu-fraction-num-devices"
GPU_GROUP = "runai-gpu-group"
RESERVATION_NAMESPACE = "runai-reservation"

# Put on a pod by its Binding, so that the books can be rebuilt from pods alone.
BOUND_GANG = "muster.dev/gang"
BOUND_QUEUE = "muster.dev/queue"
BOUND_DEVICES = "muster.dev/devices"
BOUND_AT = "muster.dev/bound-at"

# On PodGroups: what the scheduler must still know after a restart.
GENERATED_FOR = "muster.dev/generated-for"
STARTED_AT = "kai.scheduler/last-start-timestamp"
BROKEN_SINCE = "kai.scheduler/stale-podgroup-timestamp"
BLOCKED_SINCE = "muster.dev/blocked-since"
LAST_EVICTION = "muster.dev/last-eviction"
RESERVED_NODES = "muster.dev/reserved-nodes"

# On Queues and nodes.
QUEUE_POOL = "kai.scheduler/node-pool"
NODE_POOL = "runai/node-pool"
NODE_GPU_PRODUCT = "nvidia.com/gpu.product"
NODE_GPU_MEMORY = "nvidia.com/gpu.memory"
NODE_MIG_STRATEGY = "nvidia.com/mig.strategy"

# On NodePools in a snapshot.
PAST_USAGE = "muster.dev/past-usage"

# On claims.
SELECTED_NODE = "volume.kubernetes.io/selected-node"

# The sandbox's simulated nodes.
SIMULATED = "muster.dev/simulated"
RUN_SECONDS = "muster.dev/run-seconds"
START_SECONDS = "muster.dev/start-seconds"

# Resources.
GPU = "nvidia.com/gpu"
MIG_PREFIX = "nvidia.com/mig-"
