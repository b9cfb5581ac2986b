# A GKE cluster that joins the project's fleet. Google's own Config Sync, running in it, then fetches the workloads.
# Commit this to the repository that Elevon syncs. It needs the ConfigConnector of ../gcp-platform/setup.yaml.
apiVersion: v1
kind: Namespace
metadata:
  name: fleet
  annotations:
    cnrm.cloud.google.com/project-id: my-project
---
apiVersion: container.cnrm.cloud.google.com/v1beta1
kind: ContainerCluster
metadata:
  name: apps
  namespace: fleet
spec:
  location: us-central1
  initialNodeCount: 1
---
apiVersion: gkehub.cnrm.cloud.google.com/v1beta1
kind: GKEHubMembership
metadata:
  name: apps
  namespace: fleet
spec:
  location: global
  endpoint:
    gkeCluster:
      resourceRef: {name: apps}
---
# One for the whole project, however many clusters there are.
apiVersion: gkehub.cnrm.cloud.google.com/v1beta1
kind: GKEHubFeature
metadata:
  name: configmanagement
  namespace: fleet
spec:
  projectRef: {external: my-project}
  location: global
---
apiVersion: gkehub.cnrm.cloud.google.com/v1beta1
kind: GKEHubFeatureMembership
metadata:
  name: apps
  namespace: fleet
spec:
  projectRef: {external: my-project}
  location: global
  featureRef: {name: configmanagement}
  membershipRef: {name: apps}
  configmanagement:
    configSync:
      sourceFormat: unstructured
      git:
        syncRepo: https://git.example.com/shop/workloads
        syncBranch: main
        secretType: none
