{{- if include "muster.bundlesPostgresql" . }}
{{- $postgresql := dict "root" . "name" "postgresql" "values" .Values.postgresql }}
{{- $tlsSecret := include "muster.tlsSecret" (list . "postgresql") }}
{{- $script := .Files.Get "files/start-postgresql.sh" }}
{{- if not .Values.postgresql.passwordSecret }}
{{ include "muster.passwords" (list . "postgresql" (list "password")) }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: muster-postgresql
  namespace: {{ .Release.Namespace }}
  labels: {{- include "muster.labels" "postgresql" | nindent 4 }}
data:
  start.sh: | {{- $script | nindent 4 }}
  # The superuser has no password, and comes in only by the socket inside the pod.
  pg_hba.conf: |
    local all all trust
    {{ empty $tlsSecret | ternary "host" "hostssl" }} muster muster all scram-sha-256
  # initdb needs a name for its user, and images differ in their users' numbers.
  passwd: |
    postgres:x:65532:65532::/tmp:/bin/sh
---
apiVersion: v1
kind: Service
metadata:
  name: muster-postgresql
  namespace: {{ .Release.Namespace }}
  labels: {{- include "muster.labels" "postgresql" | nindent 4 }}
  annotations: {config.linkerd.io/opaque-ports: "5432"}
spec:
  selector: {{- include "muster.labels" "postgresql" | nindent 4 }}
  ports:
    - {name: tcp-postgresql, port: 5432, targetPort: tcp-postgresql, appProtocol: tcp}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: muster-postgresql
  namespace: {{ .Release.Namespace }}
  labels: {{- include "muster.labels" "postgresql" | nindent 4 }}
spec:
  replicas: 1
  serviceName: muster-postgresql
  selector:
    matchLabels: {{- include "muster.labels" "postgresql" | nindent 6 }}
  template:
    metadata:
      {{- $annotations := dict "config.linkerd.io/opaque-ports" "5432" "muster.dev/config-checksum" (sha256sum $script) }}
      {{- include "muster.podMetadata" (set $postgresql "annotations" $annotations) | nindent 6 }}
    spec:
      {{- include "muster.serverPod" $postgresql | nindent 6 }}
      containers:
        - name: postgresql
          {{- include "muster.serverContainer" $postgresql | nindent 10 }}
          command:
            - sh
            - /etc/muster/start.sh
            - --listen_addresses=*
            - --port=5432
            - --unix_socket_directories=/tmp
            - --hba_file=/etc/muster/pg_hba.conf
            {{- if $tlsSecret }}
            - --ssl=on
            - --ssl_cert_file=/etc/tls/tls.crt
            - --ssl_key_file=/etc/tls/tls.key
            {{- end }}
            {{- range $name, $value := .Values.postgresql.settings }}
            - {{ printf "--%s=%s" $name (include "muster.text" $value) | quote }}
            {{- end }}
          env:
            - {name: PGDATA, value: /data/postgresql}
            - name: MUSTER_PASSWORD
              valueFrom: {secretKeyRef: {name: {{ .Values.postgresql.passwordSecret | default "muster-postgresql" | quote }}, key: password}}
            # For psql and pg_dump under `kubectl exec`.
            - {name: PGHOST, value: /tmp}
            - {name: PGUSER, value: muster}
          ports:
            - {name: tcp-postgresql, containerPort: 5432}
          # There is no liveness probe: a restart would only begin a long recovery again.
          readinessProbe: {exec: {command: [grep, -q, ^ready, /data/postgresql/postmaster.pid]}, periodSeconds: 5, timeoutSeconds: 5}
          # On SIGTERM it would wait for every client to leave.
          lifecycle: {preStop: {exec: {command: [sh, -c, 'kill -INT "$(head -n 1 "$PGDATA/postmaster.pid")"']}}}
          volumeMounts:
            - {name: config, mountPath: /etc/muster}
            - {name: config, mountPath: /etc/passwd, subPath: passwd}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: shared-memory, mountPath: /dev/shm}
            {{- if $tlsSecret }}
            - {name: tls, mountPath: /etc/tls}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: muster-postgresql}}
        - {name: tmp, emptyDir: {}}
        - {name: shared-memory, emptyDir: {medium: Memory}}
        {{- with $tlsSecret }}
        - {name: tls, secret: {secretName: {{ quote . }}, defaultMode: 288}}  # 0440
        {{- end }}
{{- include "muster.dataVolume" .Values.postgresql.persistence }}
{{- end }}
