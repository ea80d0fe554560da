{{- if .Values.ingress.enabled }}
{{- if not (include "muster.hasApi" .) }}{{ fail "ingress.enabled needs the API, and so a database" }}{{ end }}
{{- $ingress := .Values.ingress }}
{{- $url := required "ingress.enabled needs api.url, such as https://muster.example.com" .Values.api.url }}
{{- $api := dict "name" "api" "url" $url "secret" $ingress.tlsSecret }}
{{- $tools := dict "name" "tools" "url" (ternary .Values.api.toolsUrl "" (contains "://*." .Values.api.toolsUrl)) "secret" $ingress.toolsTlsSecret }}
{{- range list $api $tools }}
{{- if .url }}
{{- $host := regexReplaceAll "^https?://([^:/]+).*$" .url "${1}" | lower }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: muster-{{ .name }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "muster.labels" "api" | nindent 4 }}
  annotations: {{ toJson $ingress.annotations }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if hasPrefix "https://" .url }}
  tls:
    - hosts: [{{ quote $host }}]
      {{- with .secret }}
      secretName: {{ quote . }}
      {{- end }}
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: muster-api, port: {name: {{ .name }}}}}}
{{- end }}
{{- end }}
{{- end }}
