# An Indexed Job is a gang: all four pods start, or none does.
apiVersion: batch/v1
kind: Job
metadata: {name: gang, namespace: team-a}
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: pytorch/pytorch
          resources: {limits: {nvidia.com/gpu: 2}}
