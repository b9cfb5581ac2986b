# The Database API. Apply it with one of aws.yaml, azure.yaml and gcp.yaml, which decides where databases run.
apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata:
  name: databases.platform.codesolve.io
spec:
  scope: Namespaced
  group: platform.codesolve.io
  names: {kind: Database, plural: databases}
  versions:
    - name: v1alpha1
      served: true
      referenceable: true
      additionalPrinterColumns:
        - {name: ENGINE, type: string, jsonPath: .spec.engine}
        - {name: SIZE, type: string, jsonPath: .spec.size}
      schema:
        openAPIV3Schema:
          type: object
          description: A database server. The Secret NAME-connection holds host, port, username, password and database.
          properties:
            spec:
              type: object
              required: [engine]
              properties:
                engine:
                  type: string
                  enum: [postgres, mysql]
                  x-kubernetes-validations:
                    - {rule: self == oldSelf, message: the engine cannot change. Create another Database}
                size: {type: string, enum: [small, medium, large], default: small}
---
apiVersion: pkg.crossplane.io/v1
kind: Function
metadata:
  name: function-go-templating
spec:
  package: xpkg.crossplane.io/crossplane-contrib/function-go-templating:v0.11.0
---
apiVersion: pkg.crossplane.io/v1
kind: Function
metadata:
  name: function-auto-ready
spec:
  package: xpkg.crossplane.io/crossplane-contrib/function-auto-ready:v0.6.0
