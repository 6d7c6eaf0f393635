{{- $name := include "gatepost.name" . }}
{{- $labels := include "gatepost.labels" (list . "gateway") }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "gatepost.labels" (list . (empty (include "gatepost.balanced" .) | ternary "gateway" "balancer")) | nindent 4 }}
  ports:
    - {name: mcp, port: {{ .Values.service.port }}, targetPort: mcp}
---
# Gives each pod a name while it is ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-pods
  labels: {{- $labels | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: mcp, port: 8750}
    - {name: admin, port: 8751}
