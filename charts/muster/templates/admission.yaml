apiVersion: v1
kind: Service
metadata:
  name: muster-admission
  namespace: {{ .Release.Namespace }}
  labels: {{- include "muster.labels" "admission" | nindent 4 }}
spec:
  selector: {{- include "muster.labels" "admission" | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook, appProtocol: https}
