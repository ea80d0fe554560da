{{/* A string, number or boolean as text. Helm reads a file's numbers as floats, and would print 2000000 as 2e+06. */}}
{{- define "muster.text" }}
{{- kindIs "string" . | ternary . (toJson .) }}
{{- end }}

{{- define "muster.image" }}
{{- .Values.image.repository }}:{{ include "muster.text" (.Values.image.tag | default .Chart.AppVersion) }}
{{- end }}
