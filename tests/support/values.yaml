# The kinds that the shared sandbox is told of.
extraWorkloadKinds:
  - {group: example.com, resource: experiments}
  - group: example.com
    resource: trainers
    kind: Trainer
    version: v1
    type: training
    gang: true
    podTemplates:
      - {path: spec.coordinator}
      - {path: spec.groups.*.template, replicas: spec.groups.*.size}
    minimum: spec.atLeast
    suspend: spec.paused
