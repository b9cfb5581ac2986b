# A Database is an RDS instance. It uses the ClusterProviderConfig "default".
apiVersion: pkg.crossplane.io/v1
kind: Provider
metadata:
  name: provider-aws-rds
spec:
  package: xpkg.upbound.io/upbound/provider-aws-rds:v2.5.0
---
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: database-aws
  labels: {cloud: aws}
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
            {{- $name = dig "resources" "server" "resource" "spec" "forProvider" "identifier" $name .observed }}
            ---
            apiVersion: rds.aws.m.upbound.io/v1beta1
            kind: Instance
            metadata:
              annotations:
                {{ setResourceNameAnnotation "server" }}
            spec:
              forProvider:
                region: us-east-1
                identifier: {{ $name }}
                engine: {{ $spec.engine }}
                instanceClass: {{ get (dict "small" "db.t4g.micro" "medium" "db.m7g.large" "large" "db.m7g.2xlarge") $spec.size }}
                allocatedStorage: 20
                maxAllocatedStorage: 1000
                storageEncrypted: true
                dbName: app
                username: app
                passwordSecretRef: {name: {{ $secret }}, key: password}
                applyImmediately: true
                finalSnapshotIdentifier: {{ $name }}-final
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
              {{- with dig "resources" "server" "resource" "status" "atProvider" "address" "" .observed }}
              host: {{ b64enc . | quote }}
              {{- end }}
    - step: ready
      functionRef: {name: function-auto-ready}
