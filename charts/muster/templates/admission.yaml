apiVersion: v1
kind: Service
metadata:
  name: muster-admission
  namespace: {{ .Release.Namespace }}
  labels: {{- include "muster.labels" "admission" | nindent 4 }}
spec:
  selector: {{- include "muster.labels" "admission" | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: muster-admission
  namespace: {{ .Release.Namespace }}
  labels: {{- include "muster.labels" "admission" | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "muster.labels" "admission" | nindent 6 }}
