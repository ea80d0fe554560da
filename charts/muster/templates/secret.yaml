{{- if not .Values.existingSecret }}
apiVersion: v1
kind: Secret
metadata:
  name: muster
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: muster}
data:
  natsUrl: {{ required "set natsUrl, or name a Secret that holds it in existingSecret" .Values.natsUrl | b64enc | quote }}
  {{- with .Values.databaseUrl }}
  databaseUrl: {{ b64enc . | quote }}
  {{- end }}
{{- end }}
