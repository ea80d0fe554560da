{{- $authorities := include "muster.authorities" . | trim }}
{{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) }}
{{- $agent := get .Values.services "node-agent" | default dict }}
{{- $mps := dig "mps" false $agent }}
{{- $mig := dig "mig" false $agent }}
{{- range $name, $service := include "muster.services" . | fromYaml }}
{{- $onEveryNode := eq $name "node-agent" }}
{{- $pod := dict "root" $ "name" $name "values" $service }}
{{- if not $onEveryNode }}
---
{{ include "muster.disruptionBudget" $pod }}
{{- end }}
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
      {{- $annotations := dict "prometheus.io/scrape" "true" "prometheus.io/port" "8080" }}
      {{- /* Pods read the Secret once, so a new URL must replace them. */}}
      {{- $_ := include (print $.Template.BasePath "/secret.yaml") $ | sha256sum | set $annotations "muster.dev/secret-checksum" }}
      {{- $_ := set $annotations "proxy.istio.io/config" "holdApplicationUntilProxyStarts: true" }}
      {{- if eq $name "admission" }}
      {{- /* The API server is in no mesh, and brings its own TLS. */}}
      {{- $_ := set $annotations "traffic.sidecar.istio.io/excludeInboundPorts" "8443" }}
      {{- $_ := set $annotations "config.linkerd.io/skip-inbound-ports" "8443" }}
      {{- end }}
      {{- include "muster.podMetadata" (set $pod "annotations" $annotations) | nindent 6 }}
    spec:
      serviceAccountName: muster-{{ $name }}
      {{- include "muster.placement" $pod | nindent 6 }}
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
            {{- include "muster.natsEnv" $pod | trim | nindent 12 }}
            {{- end }}
            {{- if and (include "muster.hasDatabase" $) (has $name (list "queue-manager" "api" "notifier")) }}
            {{- include "muster.databaseEnv" $pod | trim | nindent 12 }}
            {{- end }}
            {{- if $.Values.customCA.configMap }}
            # OpenSSL still finds the public authorities in its folder.
            - {name: SSL_CERT_FILE, value: /etc/muster/custom/ca.crt}
            {{- end }}
            {{- if eq $name "api" }}
            {{- with $.Values.api }}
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
            - {name: MUSTER_API_URL, value: {{ quote $.Values.api.url }}}
            {{- end }}
            {{- if has $name (list "api" "notifier") }}
            {{- with $.Values.notifications }}
            - {name: MUSTER_NOTIFY_KEYS, valueFrom: {secretKeyRef: {name: {{ .keySecret | default "muster-notifier" | quote }}, key: keys}}}
            - {name: MUSTER_NOTIFY_ALLOW, value: {{ join "," .allow | quote }}}
            {{- end }}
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
          {{- end }}
          {{- if has $name (list "admission" "api") }}
          # It goes on answering until its callers have heard that it is leaving.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          {{- end }}
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5}
          resources: {{ $service.resources | default dict | toJson }}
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
            {{- if $authorities }}
            - {name: authorities, mountPath: /etc/muster}
            {{- end }}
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
        {{- with $authorities }}
        - name: authorities
          projected:
            sources: {{- nindent 14 . }}
        {{- end }}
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
