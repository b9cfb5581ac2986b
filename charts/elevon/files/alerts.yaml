groups:
- name: elevon
  rules:
  - alert: ElevonIsDown
    expr: absent(elevon_build_info)
    for: 5m
    labels: {severity: critical}
    annotations: {summary: "No Elevon answers, so nothing is created or repaired."}
  - alert: ElevonHasNoLeader
    expr: max by (name) (leader_election_master_status{name=~"elevon-.+"}) == 0
    for: 2m
    labels: {severity: critical}
    annotations: {summary: "Nobody holds the lease {{ $labels.name }}. See the pods' logs."}
  - alert: ElevonResourcesAreNotSynced
    expr: sum by (gvk) (crossplane_managed_resource_exists) - sum by (gvk) (crossplane_managed_resource_synced) > 0
    for: 30m
    labels: {severity: warning}
    annotations: {summary: "{{ $value }} of {{ $labels.gvk }} are not synced. See `kubectl get managed -A`."}
  - alert: ElevonResourcesAreNotReady
    expr: sum by (gvk) (crossplane_managed_resource_exists) - sum by (gvk) (crossplane_managed_resource_ready) > 0
    for: 1h
    labels: {severity: warning}
    annotations: {summary: "{{ $value }} of {{ $labels.gvk }} are not ready. See `kubectl get managed -A`."}
  - alert: ElevonConnectorResourcesAreNotUpToDate
    expr: sum by (group_version_kind) (configconnector_applied_resources_total{status!="UpToDate"}) > 0
    for: 1h
    labels: {severity: warning}
    annotations: {summary: "{{ $value }} of {{ $labels.group_version_kind }} are not up to date. See `kubectl get gcp -A`."}
  - alert: ElevonChangeAwaitsApproval
    expr: max(elevon_held_changes) > 0
    for: 15m
    labels: {severity: warning}
    annotations: {summary: "{{ $value }} changes wait for a person. See `elevon approve`."}
  - alert: ElevonFunctionFails
    expr: sum by (function_name) (rate(function_run_function_response_total{grpc_code!="OK"}[10m])) > 0
    for: 15m
    labels: {severity: warning}
    annotations: {summary: "The Function {{ $labels.function_name }} does not answer."}
  - alert: ElevonIsBackingOff
    expr: sum(elevon_strained_budgets) > 0
    for: 30m
    labels: {severity: warning}
    annotations: {summary: "A cloud is slow or refuses {{ $value }} credentials, so drift is found later."}
  - alert: ElevonPluginPoolIsFull
    expr: elevon_plugin_requests_waiting > 0 and elevon_plugin_processes >= elevon_plugin_processes_limit
    for: 15m
    labels: {severity: warning}
    annotations: {summary: "Work waits for a plugin process. Raise --max-plugins, and the memory limit."}
  - alert: ElevonSyncFails
    expr: max by (name, component) (config_sync_pipeline_error_observed) > 0
    for: 15m
    labels: {severity: warning}
    annotations: {summary: "{{ $labels.name }} fails at its {{ $labels.component }} stage."}
