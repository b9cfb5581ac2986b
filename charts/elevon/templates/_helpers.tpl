{{- define "elevon.labels" -}}
app.kubernetes.io/name: elevon
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/*
The Deployments, under `all`. Each has its `name`, its `components`, its `account` and its own `values`.
*/}}
{{- define "elevon.workloads" -}}
{{- $separable := list "composition" "sync" "aws" "azure" "gcp" "connector" }}
{{- $together := prepend $separable "core" }}
{{- $all := list }}
{{- range $component, $overrides := .Values.components }}
  {{- if not (has $component $separable) }}
    {{- fail (printf "components.%s is not a component. Choose among %s" $component (join ", " $separable)) }}
  {{- end }}
  {{- if and (eq $component "sync") (not $.Values.sync.enabled) }}
    {{- fail "components.sync needs sync.enabled" }}
  {{- end }}
  {{- $together = without $together $component }}
  {{- /* The main account's annotations may be a cloud identity, which is not this component's. */}}
  {{- $values := set (deepCopy $.Values) "serviceAccount" (dict "create" true) }}
  {{- $values = mergeOverwrite $values ($overrides | default dict) }}
  {{- $all = append $all (dict "name" (print "elevon-" $component) "components" (list $component) "values" $values) }}
{{- end }}
{{- if not .Values.sync.enabled }}
  {{- $together = without $together "sync" }}
{{- end }}
{{- $all = prepend $all (dict "name" "elevon" "components" $together "values" .Values) }}
{{- range $all }}
  {{- $_ := set . "account" (.values.serviceAccount.name | default .name) }}
{{- end }}
{{- toJson (dict "all" $all) }}
{{- end }}

{{- define "elevon.image" -}}
{{- if regexMatch "(^|/)crossplane$" .image.repository }}
  {{- fail "image.repository is Crossplane's image. Remove it, or name Elevon's" }}
{{- end }}
{{- .image.repository }}{{ if not .image.ignoreTag }}:{{ .image.tag | default (print "v" .version) }}{{ end }}
{{- end }}

{{/*
A list as Helm may give it: `--set x={}` makes one empty item, and `x: {}` in a file makes a map.
*/}}
{{- define "elevon.list" -}}
{{- if kindIs "slice" . }}{{ compact . | join "," }}{{ else if kindIs "string" . }}{{ . }}{{ end }}
{{- end }}
