apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-metrics-exporter
  labels: {{- include "muster.labels" "metrics-exporter" | nindent 4 }}
# For labels. It learns everything else from the bus.
rules:
  - {apiGroups: [run.ai], resources: [projects, departments], verbs: [list, watch]}
