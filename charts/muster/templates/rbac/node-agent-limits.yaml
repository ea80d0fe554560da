{{- /* All agents share one account, but Kubernetes writes each pod's node into its token. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-node-agent
  labels: {{- include "muster.labels" "node-agent" | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [events]}
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [leases]}
  matchConditions:
    - name: agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:muster-node-agent'
  variables:
    - {name: kind, expression: request.kind.kind}
    - {name: new, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
    - {name: gpu, expression: "'run.ai/reserve_for_gpu_index'"}
    - {name: annotations, expression: "variables.new.metadata.?annotations.orValue({})"}
    - {name: oldAnnotations, expression: "variables.old.metadata.?annotations.orValue({})"}
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]
  validations:
    - expression: variables.node != ''
      message: A node-agent writes only with the token of a pod on a node
      reason: Forbidden
    - expression: >-
        variables.kind != 'Lease' || request.namespace == 'muster-agent-keys' &&
        variables.new.metadata.name == variables.node && size(variables.new.spec.?holderIdentity.orValue('')) <= 64
      message: A node-agent publishes only its own node's key
      reason: Forbidden
    - expression: >-
        variables.kind != 'Pod' ||
        request.namespace == 'runai-reservation' && variables.old.spec.?nodeName.orValue('') == variables.node
      message: A node-agent patches only its own node's reservation pods
      reason: Forbidden
    - expression: >-
        variables.kind != 'Pod' || variables.new.spec == variables.old.spec &&
        ['labels', 'finalizers', 'ownerReferences', 'generateName'].all(field,
        variables.new.metadata[?field] == variables.old.metadata[?field]) &&
        variables.oldAnnotations.all(key, variables.annotations[?key] == variables.oldAnnotations[?key]) &&
        variables.annotations.all(key, key in variables.oldAnnotations ||
        key == variables.gpu && variables.annotations[key].matches('^[A-Za-z0-9._/-]{1,300}$'))
      message: A node-agent only adds the UUID of a reservation pod's GPU
      reason: Forbidden
    # A policy cannot look up the pod of an Event, so the Event must at least say which node it came from.
    - expression: >-
        variables.kind != 'Event' || variables.new.?source.?host.orValue('') == variables.node &&
        size(variables.new.?message.orValue('')) <= 1024 && (variables.new.involvedObject.kind == 'Node'
        ? variables.new.involvedObject.name == variables.node && variables.new.reason == 'GpuUnhealthy'
        : variables.new.involvedObject.kind == 'Pod' &&
        variables.new.reason in ['GpuMemoryLimitExceeded', 'GpuMemoryReclaimed'])
      message: A node-agent's Events name its node as their source, and are about that node's GPUs or a pod's GPU memory
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-node-agent
  labels: {{- include "muster.labels" "node-agent" | nindent 4 }}
spec:
  policyName: muster-node-agent
  validationActions: [Deny]
