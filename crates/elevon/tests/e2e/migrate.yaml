apiVersion: v1
kind: Namespace
metadata:
  name: shop
  annotations:
    cnrm.cloud.google.com/project-id: my-project
    cnrm.cloud.google.com/management-conflict-prevention-policy: resource
---
apiVersion: pkg.crossplane.io/v1
kind: Function
metadata: {name: go-templating}
spec: {package: "xpkg.crossplane.io/crossplane-contrib/function-go-templating:v0.9.0"}
---
apiVersion: apiextensions.crossplane.io/v1
kind: CompositeResourceDefinition
metadata: {name: xstores.test.elevon.dev}
spec:
  group: test.elevon.dev
  names: {kind: XStore, plural: xstores}
  claimNames: {kind: Store, plural: stores}
  versions:
    - name: v1
      served: true
      referenceable: true
      schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {label: {type: string}}}}}}
---
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata: {name: store}
spec:
  compositeTypeRef: {apiVersion: test.elevon.dev/v1, kind: XStore}
  pipeline:
    - step: render
      functionRef: {name: go-templating}
      input:
        apiVersion: gotemplating.fn.crossplane.io/v1beta1
        kind: GoTemplate
        source: Inline
        inline:
          template: |
            {{- $store := .observed.composite.resource }}
            {{- define "named" }}
              name: orders
              namespace: shop
              annotations: {gotemplating.fn.crossplane.io/composition-resource-name: {{ . }}, gotemplating.fn.crossplane.io/ready: "True"}
            {{- end }}
            ---
            apiVersion: v1
            kind: Secret
            metadata: {{ template "named" "password" }}
            data:
              password: {{ dig "resources" "password" "resource" "data" "password" (randAlphaNum 20 | b64enc) .observed | quote }}
            ---
            apiVersion: sql.cnrm.cloud.google.com/v1beta1
            kind: SQLInstance
            metadata: {{ template "named" "instance" }}
            spec:
              resourceID: db-{{ trunc 8 $store.metadata.uid }}
              databaseVersion: POSTGRES_15
              region: us-central1
              settings: {tier: db-f1-micro}
            ---
            apiVersion: sql.cnrm.cloud.google.com/v1beta1
            kind: SQLUser
            metadata: {{ template "named" "user" }}
            spec:
              instanceRef: {name: orders}
              password: {valueFrom: {secretKeyRef: {name: orders, key: password}}}
            ---
            apiVersion: pubsub.cnrm.cloud.google.com/v1beta1
            kind: PubSubTopic
            metadata: {{ template "named" "topic" }}
              {{- with $store.spec.label }}
              labels: {label: {{ . }}}
              {{- end }}
---
apiVersion: test.elevon.dev/v1
kind: Store
metadata: {name: orders, namespace: shop}
spec: {label: first}
---
apiVersion: protection.crossplane.io/v1beta1
kind: Usage
metadata: {name: orders, namespace: shop}
spec:
  reason: Orders arrive here
  of: {apiVersion: pubsub.cnrm.cloud.google.com/v1beta1, kind: PubSubTopic, resourceRef: {name: orders}}
