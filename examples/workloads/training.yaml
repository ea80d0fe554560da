# A distributed training with no operator. Its pods get MASTER_ADDR, RANK and what torchrun needs.
apiVersion: run.ai/v1
kind: RunaiJob
metadata: {name: training, namespace: team-a}
spec:
  distributedTraining:
    workers:
      replicas: 2
      template:
        spec:
          containers:
            - name: trainer
              image: pytorch/pytorch
              command: [torchrun, train.py]
              resources: {limits: {nvidia.com/gpu: 8}}
