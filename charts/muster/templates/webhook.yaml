{{- /* The admission service fills these two in, and can make neither. So they go when the release does. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: muster-admission
  labels: {{- include "muster.labels" "admission" | nindent 4 }}
---
apiVersion: v1
kind: Secret
metadata:
  name: muster-admission
  namespace: {{ .Release.Namespace }}
  labels: {{- include "muster.labels" "admission" | nindent 4 }}
