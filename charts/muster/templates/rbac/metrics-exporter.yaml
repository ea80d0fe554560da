apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-metrics-exporter
  labels: {{- include "muster.labels" "metrics-exporter" | nindent 4 }}
# For labels, and to see pods that the pipeline has missed. It learns everything else from the bus.
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [run.ai], resources: [projects, departments], verbs: [list, watch]}
