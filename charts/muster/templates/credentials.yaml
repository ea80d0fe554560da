{{- /* The API may read every Secret here, so nothing else is kept here. Credentials outlive the release, as their Assets do. */}}
{{- include "muster.namespace" (list . "muster-credentials") }}
