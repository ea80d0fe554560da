apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-metrics-exporter
  labels: {{- include "muster.labels" "metrics-exporter" | nindent 4 }}
# It learns everything from the bus.
rules: []
