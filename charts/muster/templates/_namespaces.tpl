{{/*
Given (list $ NAME): a namespace that outlives the release, unless someone else has made it. One that the release made
stays in every revision, since Helm 3 cannot roll back to an object that the current revision lacks.
*/}}
{{- define "muster.namespace" }}
{{- $release := (first .).Release }}
{{- $existing := lookup "v1" "Namespace" "" (last .) | default dict }}
{{- $marks := dig "metadata" "annotations" dict $existing }}
{{- $ours := and (eq (get $marks "meta.helm.sh/release-name") $release.Name) (eq (get $marks "meta.helm.sh/release-namespace") $release.Namespace) }}
{{- if or $ours (not $existing) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ last . }}
  labels: {app.kubernetes.io/name: muster}
  annotations: {helm.sh/resource-policy: keep}
{{- end }}
{{- end }}
