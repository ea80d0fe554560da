{{/* The bundled server's configuration. It takes $NAMES from its environment, so this holds no password. */}}
{{- define "muster.natsConfig" }}
{{- $tls := `tls {cert_file: "/etc/tls/tls.crt", key_file: "/etc/tls/tls.key", ca_file: "/etc/tls/ca.crt", timeout: 5}` -}}
server_name: $POD_NAME
listen: "0.0.0.0:4222"
http: "0.0.0.0:8222"
# The streams limit themselves. By default this follows the room that is free at the start, and stays low when more is freed.
jetstream {store_dir: "/data", max_file_store: 1TB}
{{- if .Values.nats.tls.enabled }}
{{ $tls }}
{{- end }}
authorization {
  timeout: 5
  users: [
    {user: muster, password: $PASSWORD_muster}
    {{- range $user, $permissions := .Files.Get "files/nats-permissions.json" | fromJson }}
    {user: {{ quote $user }}, password: $PASSWORD_{{ replace "-" "_" $user }}, permissions: {{ toRawJson $permissions }}}
    {{- end }}
  ]
}
{{- if gt (int .Values.nats.replicas) 1 }}
cluster {
  name: muster
  listen: "0.0.0.0:6222"
  # Clients come through the Service, whose name the certificate has.
  no_advertise: true
  authorization {user: route, password: $PASSWORD_route, timeout: 5}
  routes: [
    {{- range until (int .Values.nats.replicas) }}
    $ROUTE_{{ . }}
    {{- end }}
  ]
  {{- if .Values.nats.tls.enabled }}
  {{ $tls }}
  {{- end }}
}
{{- end }}
{{- end }}
