{{- if or .Values.natsUrl .Values.databaseUrl }}
{{- if .Values.existingSecret }}{{ fail "existingSecret takes the place of natsUrl and databaseUrl: set it or them, not both" }}{{ end }}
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
