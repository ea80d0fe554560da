{{- $secret := .Values.existingSecret | default "muster" }}
{{- range $name, $service := .Values.services }}
{{- $onEveryNode := eq $name "node-agent" }}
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
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: {{ $name }}
          image: "{{ $.Values.image.repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}"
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
            {{- if eq $name "queue-manager" }}
            - {name: MUSTER_DATABASE_URL, valueFrom: {secretKeyRef: {name: {{ quote $secret }}, key: databaseUrl, optional: true}}}
            {{- end }}
            {{- if eq $name "admission" }}
            - {name: MUSTER_RESTRICT_SCHEDULING, value: {{ quote $.Values.restrictScheduling }}}
            {{- end }}
            {{- if $onEveryNode }}
            - {name: MUSTER_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            # The NVIDIA runtime then provides NVML for every GPU, without allocating any.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
            {{- end }}
            {{- range $variable, $value := $.Values.env }}
            - {name: {{ quote $variable }}, value: {{ quote $value }}}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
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
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        # The Kubernetes client keeps certificates in temporary files.
        - {name: tmp, emptyDir: {sizeLimit: 16Mi}}
{{- end }}
