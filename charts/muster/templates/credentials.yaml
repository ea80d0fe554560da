{{- /* The API may read every Secret here, so nothing else is kept here. Credentials outlive the release, as their Assets do. */}}
{{- if not (lookup "v1" "Namespace" "" "muster-credentials") }}
apiVersion: v1
kind: Namespace
metadata:
  name: muster-credentials
  labels: {app.kubernetes.io/name: muster}
  annotations: {helm.sh/resource-policy: keep}
{{- end }}
