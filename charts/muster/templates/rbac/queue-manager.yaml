apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-queue-manager
  labels: {{- include "muster.labels" "queue-manager" | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [run.ai], resources: [projects, departments, nodepools], verbs: [list, watch]}
  - {apiGroups: [scheduling.run.ai], resources: [queues], verbs: [list, watch]}
  # To migrate Departments that an earlier release saved.
  - {apiGroups: [run.ai], resources: [departments], verbs: [patch]}
