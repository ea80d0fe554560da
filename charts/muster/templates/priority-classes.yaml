{{- if .Values.priorityClasses }}
{{- $byPurpose := dict "train" 50 "interactive-preemptible" 75 "build-preemptible" 75 "build" 100 "inference" 125 }}
{{- $byLevel := dict "very-low" 25 "low" 40 "medium-low" 65 "medium" 80 "medium-high" 90 "high" 125 "very-high" 150 }}
{{- range $name, $value := merge $byPurpose $byLevel }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ $name }}
  labels: {app.kubernetes.io/name: muster}
  # Workloads outlive the release, and could make no pod that names a missing class.
  annotations: {helm.sh/resource-policy: keep}
value: {{ $value }}
# Muster preempts by its own rules. kube-scheduler must not do so for a pod that names one of these classes.
preemptionPolicy: Never
{{- end }}
{{- end }}
