apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-notifier
  labels: {{- include "muster.labels" "notifier" | nindent 4 }}
rules:
  # Its UID is the cluster's id.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  - {apiGroups: [run.ai], resources: [departments], verbs: [list, watch]}
