image:
  # No image is published: build the Dockerfile and push it where your nodes can pull it.
  repository: muster
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Where NATS (with JetStream) and PostgreSQL are. Without a database, Muster schedules, but keeps no past usage and
# has no API.
natsUrl: ""
databaseUrl: ""
# Instead of the two URLs: a Secret in the release's namespace with the keys natsUrl and, optionally, databaseUrl.
existingSecret: ""

# docs/access.md describes signing in.
api:
  # The address that people use, such as https://muster.example.com. Put a proxy with TLS before the Service muster-api.
  url: ""
  # The address of workspaces' tools, such as https://*.tools.example.net, for a proxy before the Service's port tools.
  toolsUrl: ""
  # How many proxies add to X-Forwarded-For on the way. Sign-ins are throttled by the address before them.
  trustedProxies: 0
  # A Secret whose key clientSecret is the first administrator's. Without it the chart generates one, muster-admin.
  # Name your own where manifests are rendered away from the cluster, as by Argo CD, or it changes each time.
  adminSecret: ""
  oidc:
    issuer: ""
    clientId: ""
    # A Secret with the key clientSecret. Leave it out for a public client.
    secret: ""

# docs/notifications.md describes these.
notifications:
  # Private destinations that channels may use, such as [10.1.0.0/16, mail.corp.example]. Every user can then reach them.
  allow: []
  # A Secret whose key `keys` encrypts the channels' secrets. Without it the chart generates one, muster-notifier.
  # Name your own where manifests are rendered away from the cluster, or the secrets become unreadable at each render.
  keySecret: ""

# MUSTER_* and OTEL_* settings for every service.
env: {}

# Switch this off where the classes exist already, as after Run:ai or KAI Scheduler.
priorityClasses: true

# Kinds that own pods, besides those that Muster knows, each as {group: example.com, resource: trainers}. Muster then
# reads their queue labels and writes their status annotations.
extraWorkloadKinds: []

# Keep GPU pods on nodes with the role runai-gpu-worker, others on runai-cpu-worker, and Muster on runai-system.
restrictScheduling: false

# docs/metrics.md describes these. The first two are left out where the Prometheus Operator's CRDs are absent.
monitoring:
  # `labels` are those that your Prometheus selects by, such as {release: kube-prometheus-stack}.
  serviceMonitor: {enabled: true, labels: {}, interval: 30s}
  prometheusRule: {enabled: true, labels: {}}
  # A ConfigMap for Grafana's sidecar. It goes in the release's namespace unless you name another.
  dashboard: {enabled: true, labels: {grafana_dashboard: "1"}, namespace: ""}

# Each service takes `resources`, `nodeSelector`, `tolerations` and `runtimeClassName`, and all but node-agent take
# `replicas`. Replicas of a service that writes elect a leader, and the others stand by.
services:
  admission:
    # All of them answer. While none does, no pod can be created in a project.
    replicas: 2
    resources: {requests: {cpu: 100m, memory: 128Mi}}
  pod-grouper:
    resources: {requests: {cpu: 100m, memory: 256Mi}}
  queue-manager:
    resources: {requests: {cpu: 100m, memory: 128Mi}}
  scheduler:
    resources: {requests: {cpu: "1", memory: 1Gi}}
  binder:
    resources: {requests: {cpu: 250m, memory: 256Mi}}
  workload-controller:
    resources: {requests: {cpu: 100m, memory: 256Mi}}
  metrics-exporter:
    resources: {requests: {cpu: 50m, memory: 128Mi}}
  api:
    # All replicas answer.
    resources: {requests: {cpu: 250m, memory: 512Mi}}
  notifier:
    resources: {requests: {cpu: 50m, memory: 128Mi}}
  node-agent:
    resources: {requests: {cpu: 50m, memory: 128Mi}}
    # The NVIDIA GPU Operator puts this label on nodes with a GPU.
    nodeSelector: {nvidia.com/gpu.present: "true"}
    tolerations: [{operator: Exists}]
    # Set this to `nvidia` unless that is the nodes' default runtime.
    runtimeClassName: ""
    # Lets pools use gpuSharing: mps. It gives the agent hostIPC and the driver's compute libraries.
    mps: false
    # Lets the agent see MIG instances. It gives the agent CAP_SYS_ADMIN.
    mig: false
    # The DCGM exporter on the agent's own node, such as http://$(HOST_IP):9400/metrics.
    dcgmUrl: ""
    # The kubelet's --root-dir.
    kubeletFolder: /var/lib/kubelet
