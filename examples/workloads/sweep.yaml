# Twelve runs, four at a time, each stopped after two hours.
apiVersion: run.ai/v1
kind: RunaiJob
metadata:
  name: sweep
  namespace: team-b
spec:
  completions: 12
  parallelism: 4
  template:
    spec:
      activeDeadlineSeconds: 7200
      containers:
        - name: run
          image: pytorch/pytorch
          resources: {limits: {nvidia.com/gpu: 1}}
