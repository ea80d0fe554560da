{{- if and (not .Values.existingSecret) (or .Values.natsUrl .Values.databaseUrl) }}
apiVersion: v1
kind: Secret
metadata:
  name: muster
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: muster}
data:
  {{- range $key := list "natsUrl" "databaseUrl" }}
  {{- with get $.Values $key }}
  {{ $key }}: {{ b64enc . | quote }}
  {{- end }}
  {{- end }}
{{- end }}
