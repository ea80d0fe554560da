# An elastic PyTorchJob: it starts when two workers fit, and the others are the first to go when GPUs are reclaimed.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: elastic, namespace: team-a}
spec:
  elasticPolicy: {minReplicas: 2, maxReplicas: 4, rdzvBackend: c10d}
  pytorchReplicaSpecs:
    Worker:
      replicas: 4
      template:
        spec:
          containers:
            - {name: pytorch, image: pytorch/pytorch, resources: {limits: {nvidia.com/gpu: 4}}}
