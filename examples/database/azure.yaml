# A Database is a Flexible Server, in a resource group of its own. It uses the ClusterProviderConfig "default".
apiVersion: pkg.crossplane.io/v1
kind: Provider
metadata:
  name: provider-azure-dbforpostgresql
spec:
  package: xpkg.upbound.io/upbound/provider-azure-dbforpostgresql:v2.5.0
---
apiVersion: pkg.crossplane.io/v1
kind: Provider
metadata:
  name: provider-azure-dbformysql
spec:
  package: xpkg.upbound.io/upbound/provider-azure-dbformysql:v2.5.0
---
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: database-azure
  labels: {cloud: azure}
spec:
  compositeTypeRef: {apiVersion: platform.codesolve.io/v1alpha1, kind: Database}
  mode: Pipeline
  pipeline:
    - step: resources
      functionRef: {name: function-go-templating}
      input:
        apiVersion: gotemplating.fn.crossplane.io/v1beta1
        kind: GoTemplate
        source: Inline
        inline:
          template: |
            {{- $database := .observed.composite.resource }}
            {{- $spec := $database.spec }}
            {{- $secret := print $database.metadata.name "-connection" }}
            {{- /* Names in the cloud are shared by every namespace, and some by every customer. */}}
            {{- $name := print "db-" ($database.metadata.uid | replace "-" "" | trunc 20) }}
            {{- /* A restore gives the Database a new uid, so a name in use is kept. */}}
            {{- $name = dig "resources" "group" "resource" "metadata" "name" $name .observed }}
            {{- $postgres := eq $spec.engine "postgres" }}
            {{- $api := $postgres | ternary "dbforpostgresql" "dbformysql" }}
            ---
            apiVersion: azure.m.upbound.io/v1beta1
            kind: ResourceGroup
            metadata:
              name: {{ $name }}
              annotations:
                {{ setResourceNameAnnotation "group" }}
            spec:
              forProvider:
                location: canadacentral
            ---
            apiVersion: {{ $api }}.azure.m.upbound.io/v1beta1
            kind: FlexibleServer
            metadata:
              name: {{ $name }}
              annotations:
                {{ setResourceNameAnnotation "server" }}
            spec:
              forProvider:
                location: canadacentral
                resourceGroupNameRef: {name: {{ $name }}}
                version: {{ $postgres | ternary "16" "8.0.21" | quote }}
                skuName: {{ get (dict "small" "B_Standard_B1ms" "medium" "GP_Standard_D2ds_v4" "large" "GP_Standard_D8ds_v4") $spec.size }}
                administratorLogin: app
                administratorPasswordSecretRef: {name: {{ $secret }}, key: password}
            ---
            apiVersion: {{ $api }}.azure.m.upbound.io/v1beta1
            kind: {{ $postgres | ternary "FlexibleServerDatabase" "FlexibleDatabase" }}
            metadata:
              annotations:
                {{ setResourceNameAnnotation "database" }}
                crossplane.io/external-name: app
            spec:
              forProvider:
                {{- if $postgres }}
                serverIdRef: {name: {{ $name }}}
                {{- else }}
                serverNameRef: {name: {{ $name }}}
                resourceGroupNameRef: {name: {{ $name }}}
                charset: utf8mb4
                collation: utf8mb4_unicode_ci
                {{- end }}
            ---
            apiVersion: v1
            kind: Secret
            metadata:
              name: {{ $secret }}
              annotations:
                {{ setResourceNameAnnotation "connection" }}
                gotemplating.fn.crossplane.io/ready: "True"
            data:
              {{- /* The password is made once, and read back from then on. */}}
              password: {{ dig "resources" "connection" "resource" "data" "password" (print "Aa1" (randAlphaNum 27) | b64enc) .observed | quote }}
              username: {{ b64enc "app" }}
              database: {{ b64enc "app" }}
              port: {{ eq $spec.engine "postgres" | ternary "5432" "3306" | b64enc }}
              {{- with dig "resources" "server" "resource" "status" "atProvider" "fqdn" "" .observed }}
              host: {{ b64enc . | quote }}
              {{- end }}
    - step: ready
      functionRef: {name: function-auto-ready}
