# Any pods can be a gang. These two start together, on one host.
apiVersion: kai.scheduler/v1alpha1
kind: Topology
metadata: {name: hosts}
spec:
  levels: [{nodeLabel: kubernetes.io/hostname}]
---
apiVersion: scheduling.run.ai/v2alpha2
kind: PodGroup
metadata: {name: pair, namespace: team-a}
spec:
  minMember: 2
  topologyConstraint: {topology: hosts, requiredTopologyLevel: kubernetes.io/hostname}
---
apiVersion: v1
kind: Pod
metadata:
  name: prefill
  namespace: team-a
  annotations: {pod-group-name: pair}
spec:
  containers:
    - {name: main, image: vllm/vllm-openai, resources: {limits: {nvidia.com/gpu: 2}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: decode
  namespace: team-a
  annotations: {pod-group-name: pair}
spec:
  containers:
    - {name: main, image: vllm/vllm-openai, resources: {limits: {nvidia.com/gpu: 2}}}
