apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-workload-controller
  labels: {{- include "muster.labels" "workload-controller" | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [scheduling.run.ai], resources: [podgroups], verbs: [list, watch, create, patch]}
  - {apiGroups: [scheduling.run.ai], resources: [podgroups/status], verbs: [patch]}
