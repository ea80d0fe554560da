apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-binder
  labels: {{- include "muster.labels" "binder" | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/binding, pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # To evict past a disruption budget: mark the pod as disrupted, then delete it.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  # To settle WaitForFirstConsumer claims.
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get, patch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, watch]}
  # To allocate ResourceClaims.
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices, resourceclaims], verbs: [get, list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaims/status, resourceclaims/binding], verbs: [patch]}
  # To make the claim behind a pod's extended resources. The pod's status names it.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [create, delete]}
  # To claim a fraction before binding it.
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-binder-reservations
  namespace: runai-reservation
  labels: {{- include "muster.labels" "binder" | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-binder-reservations
  namespace: runai-reservation
  labels: {{- include "muster.labels" "binder" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-binder-reservations}
subjects:
  - {kind: ServiceAccount, name: muster-binder, namespace: {{ .Release.Namespace }}}
