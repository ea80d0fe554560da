{{- /* A Lease for each node, with the public key that its agent signs reports with. */}}
{{- include "muster.namespace" (list . "muster-agent-keys") }}
