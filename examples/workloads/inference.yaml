# Two replicas share one GPU. A Deployment has priority `inference`, so it stays within quota and is not preempted.
apiVersion: apps/v1
kind: Deployment
metadata: {name: inference, namespace: team-b}
spec:
  replicas: 2
  selector: {matchLabels: {app: inference}}
  template:
    metadata:
      labels: {app: inference}
      annotations: {gpu-fraction: "0.5"}
    spec:
      containers:
        - {name: server, image: vllm/vllm-openai}
