{{/* What all pods share. Each takes a dict of `root`, the component's `name`, and its `values`. */}}

{{/* It also takes the component's own `annotations`. */}}
{{- define "muster.podMetadata" }}
{{- $name := print "muster-" .name }}
{{- $version := .root.Chart.AppVersion }}
{{- $mesh := dict "app" $name "service.istio.io/canonical-name" $name "app.kubernetes.io/version" $version "version" $version }}
{{- $selector := include "muster.labels" .name | fromYaml }}
{{- $labels := mergeOverwrite $mesh .root.Values.podLabels (.values.podLabels | default dict) $selector }}
{{- $annotations := mergeOverwrite .annotations .root.Values.podAnnotations (.values.podAnnotations | default dict) -}}
labels: {{ toJson $labels }}
annotations: {{ toJson $annotations }}
{{- end }}

{{- define "muster.placement" -}}
# A Service whose name starts with "muster" would otherwise add MUSTER_* variables.
enableServiceLinks: false
imagePullSecrets: {{ toJson .root.Values.image.pullSecrets }}
{{- range $field := list "nodeSelector" "tolerations" "runtimeClassName" "priorityClassName" }}
{{- with get $.values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- if ne .name "node-agent" }}
{{- if .root.Values.restrictScheduling }}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: node-role.kubernetes.io/runai-system, operator: Exists}]
{{- end }}
topologySpreadConstraints:
  {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - maxSkew: 1
    topologyKey: {{ . }}
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "muster.labels" $.name | nindent 8 }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "muster.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: muster-{{ .name }}
  namespace: {{ .root.Release.Namespace }}
  labels: {{- include "muster.labels" .name | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "muster.labels" .name | nindent 6 }}
{{- end }}

{{/* The rest of a bundled server's pod, up to its containers. */}}
{{- define "muster.serverPod" -}}
{{ include "muster.placement" . }}
automountServiceAccountToken: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "muster.serverContainer" -}}
image: {{ quote .values.image }}
imagePullPolicy: {{ .root.Values.image.pullPolicy }}
resources: {{ toJson .values.resources }}
securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}
