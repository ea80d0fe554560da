{{- /* The pods that hold shared GPUs must outlive the release, and Run:ai may have left the namespace behind. */}}
{{- include "muster.namespace" (list . "runai-reservation") }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: muster-reservation
  labels: {app.kubernetes.io/name: muster}
  annotations: {helm.sh/resource-policy: keep}
description: For the pods that hold shared GPUs, so that kube-scheduler does not preempt them.
value: 1000000000
preemptionPolicy: Never
