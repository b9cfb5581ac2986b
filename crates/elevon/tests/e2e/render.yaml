---
apiVersion: example.org/v1
kind: App
metadata:
  name: shop
  namespace: team
spec:
  crossplane:
    resourceRefs:
    - apiVersion: s3.aws.m.upbound.io/v1beta1
      kind: Bucket
      name: shop-d201880a9e78
status:
  conditions:
  - lastTransitionTime: "2024-01-01T00:00:00Z"
    reason: WatchCircuitClosed
    status: "True"
    type: Responsive
  - lastTransitionTime: "2024-01-01T00:00:00Z"
    reason: ReconcileSuccess
    status: "True"
    type: Synced
  - lastTransitionTime: "2024-01-01T00:00:00Z"
    message: 'Unready resources: bucket'
    reason: Creating
    status: "False"
    type: Ready
---
apiVersion: s3.aws.m.upbound.io/v1beta1
kind: Bucket
metadata:
  annotations:
    crossplane.io/composition-resource-name: bucket
  generateName: shop-
  labels:
    crossplane.io/composite: shop
  name: shop-d201880a9e78
  namespace: team
  ownerReferences:
  - apiVersion: example.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: App
    name: shop
    uid: 085da42c-a8a5-576a-a095-3843e729690c
spec:
  forProvider:
    region: eu-north-1
---
apiVersion: render.crossplane.io/v1beta1
kind: Result
message: 'Successfully selected composition: app'
reason: SelectComposition
severity: Normal
---
apiVersion: render.crossplane.io/v1beta1
kind: Result
message: Composed resource "bucket" is not yet ready
reason: ComposeResources
severity: Normal
