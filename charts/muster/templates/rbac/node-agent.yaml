apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-node-agent
  labels: {{- include "muster.labels" "node-agent" | nindent 4 }}
rules:
  # To find simulated nodes.
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
