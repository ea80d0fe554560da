{{- if include "muster.bundlesNats" . }}
{{- $nats := dict "root" . "name" "nats" "values" .Values.nats }}
{{- $users := concat (list "muster" "route") (.Files.Get "files/nats-permissions.json" | fromJson | keys | sortAlpha) }}
{{- $config := include "muster.natsConfig" . }}
{{- $watchdog := .Files.Get "files/nats-watchdog.sh" | trim }}
{{- $tlsSecret := include "muster.tlsSecret" (list . "nats") }}
{{- if not .Values.nats.passwordSecret }}
{{ include "muster.passwords" (list . "nats" $users) }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: muster-nats
  namespace: {{ .Release.Namespace }}
  labels: {{- include "muster.labels" "nats" | nindent 4 }}
data:
  nats.conf: | {{- $config | nindent 4 }}
  nats-watchdog.sh: | {{- $watchdog | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: muster-nats
  namespace: {{ .Release.Namespace }}
  labels: {{- include "muster.labels" "nats" | nindent 4 }}
  # The server speaks first, so a mesh must not wait to detect the protocol.
  annotations: {config.linkerd.io/opaque-ports: "4222"}
spec:
  selector: {{- include "muster.labels" "nats" | nindent 4 }}
  ports:
    - {name: tcp-nats, port: 4222, targetPort: tcp-nats, appProtocol: tcp}
---
apiVersion: v1
kind: Service
metadata:
  name: muster-nats-servers
  namespace: {{ .Release.Namespace }}
  labels: {{- include "muster.labels" "nats" | nindent 4 }}
  annotations: {config.linkerd.io/opaque-ports: "6222"}
spec:
  clusterIP: None
  # Servers must find each other before any is ready.
  publishNotReadyAddresses: true
  selector: {{- include "muster.labels" "nats" | nindent 4 }}
  ports:
    - {name: tcp-routes, port: 6222, targetPort: tcp-routes, appProtocol: tcp}
---
{{ include "muster.disruptionBudget" $nats }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: muster-nats
  namespace: {{ .Release.Namespace }}
  labels: {{- include "muster.labels" "nats" | nindent 4 }}
spec:
  replicas: {{ .Values.nats.replicas }}
  serviceName: muster-nats-servers
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "muster.labels" "nats" | nindent 6 }}
  template:
    metadata:
      {{- $annotations := dict "config.linkerd.io/opaque-ports" "4222,6222" "muster.dev/config-checksum" (sha256sum (print $config $watchdog)) }}
      {{- include "muster.podMetadata" (set $nats "annotations" $annotations) | nindent 6 }}
    spec:
      {{- include "muster.serverPod" $nats | nindent 6 }}
      containers:
        - name: nats
          {{- include "muster.serverContainer" $nats | nindent 10 }}
          command: [sh, /etc/muster/nats-watchdog.sh, /data, nats-server, --config, /etc/muster/nats.conf]
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            # NATS parses a variable's value, so each is put in quotes: 1e3 would be a number.
            {{- range $users }}
            {{- $user := replace "-" "_" . }}
            - name: BARE_{{ $user }}
              valueFrom: {secretKeyRef: {name: {{ $.Values.nats.passwordSecret | default "muster-nats" | quote }}, key: {{ . }}}}
            - {name: PASSWORD_{{ $user }}, value: '"$(BARE_{{ $user }})"'}
            {{- end }}
            {{- range until (int .Values.nats.replicas) }}
            - name: ROUTE_{{ . }}
              value: '"nats://route:$(BARE_route)@muster-nats-{{ . }}.muster-nats-servers.{{ $.Release.Namespace }}.svc:6222"'
            {{- end }}
          ports:
            - {name: tcp-nats, containerPort: 4222}
            - {name: tcp-routes, containerPort: 6222}
            - {name: http-monitor, containerPort: 8222}
          # Only the start waits for streams to catch up, which paces an upgrade. Later, a lost quorum is no cause to restart.
          startupProbe: {httpGet: {path: /healthz, port: http-monitor}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 300}
          livenessProbe: {httpGet: {path: /varz, port: http-monitor}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: "/healthz?js-server-only=true", port: http-monitor}, timeoutSeconds: 5}
          volumeMounts:
            - {name: config, mountPath: /etc/muster}
            - {name: data, mountPath: /data}
            {{- if $tlsSecret }}
            - {name: tls, mountPath: /etc/tls}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: muster-nats}}
        {{- with $tlsSecret }}
        - {name: tls, secret: {secretName: {{ quote . }}, defaultMode: 288}}  # 0440
        {{- end }}
{{- include "muster.dataVolume" .Values.nats.persistence }}
{{- end }}
