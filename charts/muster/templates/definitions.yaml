{{- /* Not in crds/, which Helm never upgrades. They are kept, because deleting a CRD deletes its objects. */}}
{{- if .Values.crds }}
{{- $metadata := dict "labels" (dict "app.kubernetes.io/name" "muster") "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
---
{{ mergeOverwrite ($.Files.Get $path | fromYaml) (dict "metadata" $metadata) | toJson }}
{{- end }}
{{- end }}
