# Two teams with 8 GPUs guaranteed each. A Project governs the namespace of its name.
apiVersion: v1
kind: Namespace
metadata: {name: team-a}
---
apiVersion: run.ai/v1
kind: Project
metadata: {name: team-a}
spec: {deservedGpus: 8}
---
apiVersion: v1
kind: Namespace
metadata: {name: team-b}
---
apiVersion: run.ai/v1
kind: Project
metadata: {name: team-b}
spec: {deservedGpus: 8}
