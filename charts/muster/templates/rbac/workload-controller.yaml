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
  # For RunaiJobs.
  - {apiGroups: [""], resources: [pods, services], verbs: [get, create, delete]}
  - {apiGroups: [run.ai], resources: [runaijobs/status], verbs: [patch]}
  - {apiGroups: [run.ai], resources: [runaijobs/finalizers], verbs: [update]}
  # For Projects.
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [run.ai], resources: [projects, departments, nodepools], verbs: [get, list, watch]}
  - {apiGroups: [run.ai], resources: [projects, projects/status, departments/status, nodepools/status], verbs: [patch]}
  # For status annotations, and to stop a workload at its limit.
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  {{- include "muster.workloadRules" (dict "Values" .Values "verbs" (list "get" "list" "watch" "patch")) }}
