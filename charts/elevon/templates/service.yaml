apiVersion: v1
kind: Service
metadata:
  name: elevon
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "elevon.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.customAnnotations }}
spec:
  selector: {app: elevon}
  ports:
  - {name: webhooks, port: 9443, targetPort: webhooks}
