{{- if .Values.metrics.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: elevon
  namespace: {{ .Release.Namespace }}
  labels:
    {{- merge (include "elevon.labels" . | fromYaml) .Values.customLabels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: elevon}
  podMetricsEndpoints:
  - port: metrics
{{- end }}
{{- if .Values.metrics.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: elevon
  namespace: {{ .Release.Namespace }}
  labels:
    {{- merge (include "elevon.labels" . | fromYaml) .Values.customLabels | toYaml | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.metrics.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: elevon-dashboard
  namespace: {{ .Release.Namespace }}
  labels:
    grafana_dashboard: "1"
    {{- include "elevon.labels" . | nindent 4 }}
data:
  elevon.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
