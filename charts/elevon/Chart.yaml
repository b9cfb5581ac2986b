apiVersion: v2
name: elevon
description: A cloud control plane that takes the manifests of Crossplane, Config Connector and Config Sync
type: application
version: 0.1.0
appVersion: 0.1.0
