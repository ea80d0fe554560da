# The workers start together. The launcher follows once they are ready.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata: {name: allreduce, namespace: team-a}
spec:
  launcherCreationPolicy: WaitForWorkersReady
  mpiReplicaSpecs:
    Launcher:
      template:
        spec:
          containers:
            - {name: launcher, image: horovod/horovod, command: [mpirun, python, train.py]}
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - {name: worker, image: horovod/horovod, resources: {limits: {nvidia.com/gpu: 2}}}
