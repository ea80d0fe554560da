# Two simulated nodes, for `muster plan`. The sandbox runs pods on such nodes too.
apiVersion: v1
kind: Node
metadata:
  name: gpu-0
  annotations: {muster.dev/simulated: "true"}
status:
  allocatable: {cpu: "96", memory: 1Ti, pods: "110", nvidia.com/gpu: "8"}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  annotations: {muster.dev/simulated: "true"}
status:
  allocatable: {cpu: "96", memory: 1Ti, pods: "110", nvidia.com/gpu: "8"}
