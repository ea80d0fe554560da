{{- $secret := .Values.existingSecret | default "muster" }}
{{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) }}
{{- $agent := get .Values.services "node-agent" | default dict }}
{{- $mps := dig "mps" false $agent }}
{{- $mig := dig "mig" false $agent }}
{{- range $name, $service := .Values.services }}
{{- $onEveryNode := eq $name "node-agent" }}
{{- $hasApi := and (hasKey $.Values.services "api") (or $.Values.databaseUrl $.Values.existingSecret) }}
{{- if or $hasApi (not (has $name (list "api" "notifier"))) }}
---
apiVersion: apps/v1
kind: {{ ternary "DaemonSet" "Deployment" $onEveryNode }}
metadata:
  name: muster-{{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "muster.labels" $name | nindent 4 }}
spec:
  {{- if not $onEveryNode }}
  replicas: {{ dig "replicas" 1 $service }}
  {{- end }}
  selector:
    matchLabels: {{- include "muster.labels" $name | nindent 6 }}
  template:
    metadata:
      labels: {{- include "muster.labels" $name | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
        # Pods read the Secret once, so a new URL must replace them.
        muster.dev/secret-checksum: {{ include (print $.Template.BasePath "/secret.yaml") $ | sha256sum | quote }}
    spec:
      serviceAccountName: muster-{{ $name }}
      # A Service whose name starts with "muster" would otherwise add MUSTER_* variables.
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
      {{- range $field := list "nodeSelector" "tolerations" "runtimeClassName" }}
      {{- with get $service $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- if and $.Values.restrictScheduling (not $onEveryNode) }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: node-role.kubernetes.io/runai-system, operator: Exists}]
      {{- end }}
      {{- if eq $name "admission" }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "muster.labels" $name | nindent 14 }}
      {{- end }}
      {{- if $onEveryNode }}
      # The driver names processes by the node's pids, and the agent traces them to pods and signals them.
      hostPID: true
      {{- if $mps }}
      # An MPS server and its clients must share their /dev/shm.
      hostIPC: true
      {{- end }}
      {{- end }}
      securityContext:
        {{- if $onEveryNode }}
        # Only root may open the kubelet's socket, or keep a capability.
        runAsUser: 0
        runAsGroup: 0
        {{- else }}
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: {{ $name }}
          image: {{ quote $image }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: [serve, {{ $name }}]
          env:
            - {name: MUSTER_NAMESPACE, value: {{ quote $.Release.Namespace }}}
            - {name: MUSTER_HTTP_HOST, value: 0.0.0.0}
            - {name: MUSTER_HTTP_PORT, value: "8080"}
            - {name: MUSTER_IDENTITY, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            {{- if ne $name "admission" }}
            - {name: MUSTER_NATS_URL, valueFrom: {secretKeyRef: {name: {{ quote $secret }}, key: natsUrl}}}
            {{- end }}
            {{- if eq $name "api" }}
            {{- with $.Values.api }}
            - {name: MUSTER_DATABASE_URL, valueFrom: {secretKeyRef: {name: {{ quote $secret }}, key: databaseUrl}}}
            - {name: MUSTER_ADMIN_SECRET, valueFrom: {secretKeyRef: {name: {{ .adminSecret | default "muster-admin" | quote }}, key: clientSecret}}}
            - {name: MUSTER_API_URL, value: {{ quote .url }}}
            - {name: MUSTER_TOOLS_URL, value: {{ quote .toolsUrl }}}
            - {name: MUSTER_TOOLS_PORT, value: "8001"}
            - {name: MUSTER_TRUSTED_PROXIES, value: {{ quote .trustedProxies }}}
            - {name: MUSTER_OIDC_ISSUER, value: {{ quote .oidc.issuer }}}
            - {name: MUSTER_OIDC_CLIENT_ID, value: {{ quote .oidc.clientId }}}
            {{- with .oidc.secret }}
            - {name: MUSTER_OIDC_CLIENT_SECRET, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: clientSecret}}}
            {{- end }}
            {{- end }}
            {{- end }}
            {{- if eq $name "notifier" }}
            - {name: MUSTER_DATABASE_URL, valueFrom: {secretKeyRef: {name: {{ quote $secret }}, key: databaseUrl}}}
            - {name: MUSTER_API_URL, value: {{ quote $.Values.api.url }}}
            {{- end }}
            {{- if has $name (list "api" "notifier") }}
            {{- with $.Values.notifications }}
            - {name: MUSTER_NOTIFY_KEYS, valueFrom: {secretKeyRef: {name: {{ .keySecret | default "muster-notifier" | quote }}, key: keys}}}
            - {name: MUSTER_NOTIFY_ALLOW, value: {{ join "," .allow | quote }}}
            {{- end }}
            {{- end }}
            {{- if eq $name "queue-manager" }}
            - {name: MUSTER_DATABASE_URL, valueFrom: {secretKeyRef: {name: {{ quote $secret }}, key: databaseUrl, optional: true}}}
            {{- end }}
            {{- if has $name (list "admission" "api") }}
            - {name: MUSTER_RESTRICT_SCHEDULING, value: {{ quote $.Values.restrictScheduling }}}
            {{- end }}
            {{- if eq $name "admission" }}
            - {name: MUSTER_FRACTION_RUNTIME_CLASS, value: {{ dig "runtimeClassName" "" $agent | quote }}}
            {{- end }}
            {{- if eq $name "binder" }}
            {{- $pullSecrets := list }}
            {{- range $.Values.image.pullSecrets }}{{ $pullSecrets = append $pullSecrets .name }}{{ end }}
            - {name: MUSTER_RESERVATION_IMAGE, value: {{ quote $image }}}
            - {name: MUSTER_RESERVATION_PULL_SECRETS, value: {{ join "," $pullSecrets | quote }}}
            - {name: MUSTER_RESERVATION_RUNTIME_CLASS, value: {{ dig "runtimeClassName" "" $agent | quote }}}
            {{- end }}
            {{- if $onEveryNode }}
            - {name: MUSTER_STATE_FOLDER, value: /run/muster/agent}
            - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: MUSTER_DCGM_URL, value: {{ dig "dcgmUrl" "" $agent | quote }}}
            - {name: MUSTER_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            # The NVIDIA runtime then provides NVML for every GPU, without allocating any.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: {{ ternary "compute,utility" "utility" $mps | quote }}}
            {{- if $mps }}
            - {name: CUDA_MPS_LOG_DIRECTORY, value: /var/log/nvidia-mps}
            {{- end }}
            {{- if $mig }}
            - {name: NVIDIA_MIG_MONITOR_DEVICES, value: all}
            {{- end }}
            {{- end }}
            {{- range $variable, $value := $.Values.env }}
            - {name: {{ quote $variable }}, value: {{ quote $value }}}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          {{- if eq $name "api" }}
            - {name: api, containerPort: 8000}
            - {name: tools, containerPort: 8001}
          {{- end }}
          {{- if eq $name "admission" }}
            - {name: webhook, containerPort: 8443}
          # It goes on answering until the API server has heard that it is leaving.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          {{- end }}
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5}
          resources: {{ toJson $service.resources }}
          securityContext:
            # Kubernetes refuses to deny it to a container with SYS_ADMIN.
            allowPrivilegeEscalation: {{ and $onEveryNode $mig }}
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              {{- if $onEveryNode }}
              # The NVIDIA runtime shows MIG instances only to a container with SYS_ADMIN.
              add: [KILL{{ if $mig }}, SYS_ADMIN{{ end }}]
              {{- end }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if $onEveryNode }}
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            - {name: state, mountPath: /run/muster/agent}
            {{- if $mps }}
            - {name: mps, mountPath: /run/muster/mps}
            - {name: mps-logs, mountPath: /var/log/nvidia-mps}
            {{- end }}
            {{- end }}
      volumes:
        # The Kubernetes client keeps certificates in temporary files.
        - {name: tmp, emptyDir: {sizeLimit: 16Mi}}
        {{- if $onEveryNode }}
        # The folder, not the socket, which the kubelet makes anew whenever it starts.
        - name: pod-resources
          hostPath: {path: {{ printf "%s/pod-resources" (dig "kubeletFolder" "/var/lib/kubelet" $agent) | quote }}}
        # /run outlives the agent but not a reboot, and so do the faults that are kept there.
        - {name: state, hostPath: {path: /run/muster/agent, type: DirectoryOrCreate}}
        {{- if $mps }}
        - {name: mps, hostPath: {path: /run/muster/mps, type: DirectoryOrCreate}}
        - {name: mps-logs, emptyDir: {}}
        {{- end }}
        {{- end }}
{{- end }}
{{- end }}
