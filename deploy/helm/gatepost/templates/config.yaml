{{- $name := include "gatepost.name" . }}
{{- $config := deepCopy .Values.config }}
{{- if include "gatepost.balanced" . }}
  {{- if not $config.store }}
    {{- fail "Several replicas need config.store, such as redis://valkey:6379/0. Without it each would keep its own pins and limits." }}
  {{- end }}
  {{- if $config.tls }}
    {{- fail "The balancer speaks plain HTTP to the replicas. End TLS at your ingress, and remove config.tls." }}
  {{- end }}
{{- end }}
{{- $service := printf "%s.%s" $name .Release.Namespace }}
{{- $hosts := list $name $service (printf "%s.svc" $service) (printf "%s.svc.%s" $service .Values.clusterDomain) }}
{{- $_ := set $config "allowed_hosts" (concat (toStrings ($config.allowed_hosts | default list)) $hosts) }}
{{- if .Values.policies }}
  {{- $policy := $config.policy | default dict }}
  {{- $_ := set $policy "paths" (append (toStrings ($policy.paths | default list)) "../policy") }}
  {{- $_ := set $config "policy" $policy }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-config
  labels: {{- include "gatepost.labels" (list . "gateway") | nindent 4 }}
data:
  gatepost.yaml: | {{- toYaml $config | nindent 4 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-policy
  labels: {{- include "gatepost.labels" (list . "gateway") | nindent 4 }}
data: {{- toYaml .Values.policies | nindent 2 }}
