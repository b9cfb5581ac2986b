# The workloads of the cluster that ../tenant/tenant.yaml creates. Commit the two together: this waits for the cluster's
# connection Secret, and then Elevon syncs the second repository into the cluster. Nothing is installed there.
apiVersion: configsync.gke.io/v1beta1
kind: RootSync
metadata:
  name: shop-staging-workloads
  namespace: config-management-system
spec:
  sourceFormat: unstructured
  git:
    repo: https://git.example.com/shop/workloads
    branch: main
    auth: none
  target:
    kubeconfigSecretRef: {name: shop-staging-kubeconfig, namespace: crossplane-system}
    clusterName: shop-staging
