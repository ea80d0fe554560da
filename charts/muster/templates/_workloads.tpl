{{- /* RBAC rules that give the verbs in .verbs on every kind that can own pods or describe their gang. */}}
{{- define "muster.workloadRules" }}
{{- $known := list
  (list "apps" "deployments" "replicasets" "statefulsets")
  (list "batch" "jobs" "cronjobs")
  (list "run.ai" "runaijobs")
  (list "kubeflow.org" "pytorchjobs" "tfjobs" "xgboostjobs" "jaxjobs" "mpijobs" "notebooks")
  (list "trainer.kubeflow.org" "trainjobs")
  (list "jobset.x-k8s.io" "jobsets")
  (list "ray.io" "rayclusters" "rayjobs" "rayservices")
  (list "leaderworkerset.x-k8s.io" "leaderworkersets")
  (list "serving.knative.dev" "services" "configurations" "revisions")
  (list "sparkoperator.k8s.io" "sparkapplications")
  (list "grove.io" "podcliquesets" "podcliquescalinggroups" "podcliques")
  (list "scheduler.grove.io" "podgangs")
  (list "nvidia.com" "dynamographdeployments" "dynamocomponentdeployments")
  (list "argoproj.io" "workflows" "cronworkflows")
  (list "tekton.dev" "taskruns" "pipelineruns")
  (list "kubernetes.dask.org" "daskjobs" "daskclusters" "daskworkergroups")
  (list "apps.nvidia.com" "nimpipelines" "nimservices")
  (list "batch.volcano.sh" "jobs")
  (list "scheduling.volcano.sh" "podgroups")
  (list "scheduling.x-k8s.io" "podgroups")
}}
{{- range $known }}
  - {apiGroups: [{{ first . }}], resources: {{ toJson (rest .) }}, verbs: {{ toJson $.verbs }}}
{{- end }}
{{- if has "patch" .verbs }}
  # A Volcano Job is suspended and resumed by a Command.
  - {apiGroups: [bus.volcano.sh], resources: [commands], verbs: [create]}
{{- end }}
{{- range $extra := .Values.extraWorkloadKinds }}
{{- range $known }}
{{- if and $extra.kind (eq (first .) $extra.group) (has $extra.resource (rest .)) }}
{{- fail (printf "extraWorkloadKinds: Muster knows %s.%s already; remove its entry" $extra.resource $extra.group) }}
{{- end }}
{{- end }}
  - {apiGroups: [{{ quote .group }}], resources: [{{ quote .resource }}], verbs: {{ toJson $.verbs }}}
{{- end }}
{{- end }}
