{{/*
What each account may do. A right with no namespace holds across the cluster.
A test holds this to nodeward/adapters/schedulers/kubernetes/permissions.py.
*/}}
{{- define "nodeward.rights" -}}
{{- $cluster := include "nodeward.cluster" . | fromYaml -}}
{{- $own := $cluster.kubernetes.namespace | quote -}}
receiver:
  - {resource: nodes, verbs: [list, watch]}
  # An alert may name its node only by the exporter's pod.
  - {resource: pods, verbs: [list, watch]}
  - {resource: configmaps, verbs: [get, list, watch], namespace: {{ $own }}}
  {{- if $cluster.kubernetes.nodeHealers }}
  - {resource: nodehealers, group: nodeward.dev, verbs: [list, watch]}
  {{- end }}
  {{- if .Values.rbac.dra }}
  - {resource: resourceslices, group: resource.k8s.io, verbs: [list, watch]}
  {{- end }}
worker:
  - {resource: nodes, verbs: [get, list, watch, patch]}
  - {resource: pods, verbs: [list, watch]}
  - {resource: pods/eviction, verbs: [create]}
  - {resource: poddisruptionbudgets, group: policy, verbs: [list, watch]}
  - {resource: configmaps, verbs: [get, list, watch], namespace: {{ $own }}}
  - {resource: events, verbs: [create, list], namespace: default}
  # Events on evicted pods, and on the jobs that own them.
  - {resource: events, verbs: [create]}
  - {resource: replicasets, group: apps, verbs: [get]}
  - {resource: jobs, group: batch, verbs: [get]}
  {{- if .Values.config.jobOwners }}
  - {resource: namespaces, verbs: [get]}
  {{- end }}
  {{- with $cluster.reboot.pod }}
  - {resource: pods, verbs: [get, create, delete], namespace: {{ quote .namespace }}}
  {{- end }}
  {{- if .Values.rbac.deletePods }}
  - {resource: pods, verbs: [delete]}
  {{- end }}
  {{- if .Values.rbac.patchPods }}
  - {resource: pods, verbs: [patch]}
  {{- end }}
  {{- if .Values.rbac.diagnosticPods }}
  - {resource: pods, verbs: [get, create, delete], namespace: {{ $own }}}
  - {resource: pods/log, verbs: [get], namespace: {{ $own }}}
  - {resource: podtemplates, verbs: [get], namespace: {{ $own }}}
  {{- end }}
  {{- if .Values.rbac.dra }}
  - {resource: resourceslices, group: resource.k8s.io, verbs: [list, watch]}
  {{- end }}
  {{- if and .Values.rbac.dra .Values.rbac.diagnosticPods }}
  # For a reset of one GPU while the others go on.
  - {resource: resourceclaims, group: resource.k8s.io, verbs: [list]}
  - {resource: devicetaintrules, group: resource.k8s.io, verbs: [list, watch, create, delete]}
  {{- end }}
  {{- if .Values.rbac.volcano }}
  - {resource: jobs, group: batch.volcano.sh, verbs: [get, list, patch]}
  - {resource: commands, group: bus.volcano.sh, verbs: [create]}
  {{- end }}
  {{- if .Values.rbac.kueue }}
  - {resource: workloads, group: kueue.x-k8s.io, verbs: [get, list, watch, patch]}
  {{- end }}
  {{- if eq (dig "replace" "delete" "" $cluster) "Node" }}
  - {resource: nodes, verbs: [delete]}
  {{- else if eq (dig "replace" "delete" "" $cluster) "NodeClaim" }}
  - {resource: nodeclaims, group: karpenter.sh, verbs: [get, delete]}
  {{- end }}
  {{- if $cluster.kubernetes.nodeHealers }}
  - {resource: nodehealers, group: nodeward.dev, verbs: [list, watch]}
  - {resource: nodehealers/status, group: nodeward.dev, verbs: [update]}
  {{- end }}
  {{- if $cluster.kubernetes.healingTasks }}
  - {resource: healingtasks, group: nodeward.dev, verbs: [list, watch, create, update, delete]}
  {{- end }}
{{- end -}}
