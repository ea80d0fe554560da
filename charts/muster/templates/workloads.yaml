{{- $authorities := include "muster.authorities" . | trim }}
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
  {{- if $onEveryNode }}
  # One at a time would take hours on a large cluster, and stop for good at a node that is down.
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 10%}}
  {{- else }}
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
      automountServiceAccountToken: false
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
          image: {{ include "muster.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: [serve, {{ $name }}]
          env: {{- include "muster.env" $pod | trim | nindent 12 }}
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
            - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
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
        # What Kubernetes would mount, but with the shortest life: a token is void once its account has been made anew.
        - name: account
          projected:
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: 600}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
              - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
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
