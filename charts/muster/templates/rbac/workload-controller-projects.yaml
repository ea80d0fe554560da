apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-workload-controller-projects
  labels: {{- include "muster.labels" "workload-controller" | nindent 4 }}
rules:
  # A Queue may take the name that a department's queue would have.
  - {apiGroups: [scheduling.run.ai], resources: [queues], verbs: [list, watch]}
  # To check that deleting the namespace of a deleted project is safe.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [projects.run.ai], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-workload-controller-projects
  labels: {{- include "muster.labels" "workload-controller" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-workload-controller-projects}
subjects:
  - {kind: ServiceAccount, name: muster-workload-controller, namespace: {{ .Release.Namespace }}}
