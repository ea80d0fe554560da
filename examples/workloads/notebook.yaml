# A quarter of a GPU for a workspace, which is not preempted.
apiVersion: run.ai/v1
kind: RunaiJob
metadata:
  name: notebook
  namespace: team-b
  labels: {muster.dev/workload-type: workspace}
spec:
  template:
    spec:
      containers:
        - name: jupyter
          image: quay.io/jupyter/pytorch-notebook
          resources: {limits: {nvidia.com/gpu: "0.25"}}
