# Each replica of two pods is a gang.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: serve
  namespace: team-b
  labels: {priorityClassName: inference}
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      spec:
        containers:
          - {name: server, image: vllm/vllm-openai, resources: {limits: {nvidia.com/gpu: 2}}}
