# A Database is a Cloud SQL instance. It uses the ClusterProviderConfig "default".
apiVersion: pkg.crossplane.io/v1
kind: Provider
metadata:
  name: provider-gcp-sql
spec:
  package: xpkg.upbound.io/upbound/provider-gcp-sql:v2.5.0
---
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: database-gcp
  labels: {cloud: gcp}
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
            {{- $name = dig "resources" "server" "resource" "metadata" "name" $name .observed }}
            ---
            apiVersion: sql.gcp.m.upbound.io/v1beta1
            kind: DatabaseInstance
            metadata:
              name: {{ $name }}
              annotations:
                {{ setResourceNameAnnotation "server" }}
            spec:
              forProvider:
                region: us-central1
                databaseVersion: {{ eq $spec.engine "postgres" | ternary "POSTGRES_16" "MYSQL_8_0" }}
                deletionProtection: false
                settings:
                  edition: ENTERPRISE
                  tier: {{ get (dict "small" "db-f1-micro" "medium" "db-custom-2-7680" "large" "db-custom-8-30720") $spec.size }}
            ---
            apiVersion: sql.gcp.m.upbound.io/v1beta1
            kind: Database
            metadata:
              annotations:
                {{ setResourceNameAnnotation "database" }}
                crossplane.io/external-name: app
            spec:
              forProvider:
                instanceRef: {name: {{ $name }}}
            ---
            apiVersion: sql.gcp.m.upbound.io/v1beta1
            kind: User
            metadata:
              annotations:
                {{ setResourceNameAnnotation "user" }}
                crossplane.io/external-name: app
            spec:
              forProvider:
                instanceRef: {name: {{ $name }}}
                passwordSecretRef: {name: {{ $secret }}, key: password}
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
              {{- with dig "resources" "server" "resource" "status" "atProvider" "publicIpAddress" "" .observed }}
              host: {{ b64enc . | quote }}
              {{- end }}
    - step: ready
      functionRef: {name: function-auto-ready}
