# What a developer writes. The Secret orders-connection then holds host, port, username, password and database.
apiVersion: platform.codesolve.io/v1alpha1
kind: Database
metadata:
  name: orders
  namespace: default
spec:
  engine: postgres
  size: small
