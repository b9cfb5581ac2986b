//! Every metric. Where Crossplane, Config Connector, Config Sync or controller-runtime has one, it has that name.

use super::series::{
    Metric,
    Shape::{self, Counter, Gauge},
};

const QUICK: Shape = Shape::Histogram(&[0.005, 0.025, 0.1, 0.5, 1.0, 5.0, 10.0, 30.0, 60.0, 300.0]);
const SLOW: Shape = Shape::Histogram(&[1.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0]);
const CALLS: Shape = Shape::Histogram(&[0.01, 0.04, 0.16, 0.64, 2.56, 10.24, 40.96, 163.84, 655.36]);

macro_rules! metrics {
    ($($constant:ident: $shape:ident $name:literal $help:literal;)*) => {
        $(pub const $constant: Metric = Metric { name: $name, help: $help, shape: $shape };)*
    };
}

metrics! {
    EXISTS: Gauge "crossplane_managed_resource_exists" "Managed resources";
    READY: Gauge "crossplane_managed_resource_ready" "Managed resources that are Ready";
    SYNCED: Gauge "crossplane_managed_resource_synced" "Managed resources that are Synced";
    FIRST_RECONCILE: SLOW "crossplane_managed_resource_first_time_to_reconcile_seconds" "From creation to the first status";
    FIRST_READINESS: SLOW "crossplane_managed_resource_first_time_to_readiness_seconds" "From creation to Ready";
    DELETION: SLOW "crossplane_managed_resource_deletion_seconds" "From the request to delete until the object is gone";

    FUNCTION_REQUESTS: Counter "function_run_function_request_total" "Calls of composition functions";
    FUNCTION_RESPONSES: Counter "function_run_function_response_total" "Calls of composition functions that have ended";
    FUNCTION_TIME: QUICK "function_run_function_seconds" "How long a call of a composition function takes";

    PASSES: Counter "controller_runtime_reconcile_total" "Passes over objects";
    FAILED_PASSES: Counter "controller_runtime_reconcile_errors_total" "Passes that have failed";
    PASS_TIME: QUICK "controller_runtime_reconcile_time_seconds" "How long a pass takes";
    DEPTH: Gauge "workqueue_depth" "Objects that wait for a pass";
    ADDS: Counter "workqueue_adds_total" "Passes that have become due";
    RETRIES: Counter "workqueue_retries_total" "Passes that have to be repeated after a failure";
    QUEUE_TIME: QUICK "workqueue_queue_duration_seconds" "How long an object waits for its turn";
    WORK_TIME: QUICK "workqueue_work_duration_seconds" "How long a pass takes";
    LEADER: Gauge "leader_election_master_status" "Whether this process does a component's work";

    CONNECTOR_PASSES: Counter "configconnector_reconcile_requests_total" "Passes over Config Connector resources";
    CONNECTOR_TIME: SLOW "configconnector_reconcile_request_duration_seconds" "How long such a pass takes";
    CONNECTOR_RESOURCES: Gauge "configconnector_applied_resources_total" "Config Connector resources, by the reason of Ready";

    SYNC_ERRORS: Gauge "config_sync_reconciler_errors" "Errors of a RootSync or RepoSync, by stage";
    SYNC_FAILS: Gauge "config_sync_pipeline_error_observed" "Whether a stage of a sync has an error";
    SYNC_TIME: Gauge "config_sync_last_sync_timestamp" "When the outcome of syncing last changed";
    SYNC_DECLARED: Gauge "config_sync_declared_resources" "Objects that a source declares";

    BUILD: Gauge "elevon_build_info" "The version that runs";
    CLOUD_CALLS: CALLS "elevon_cloud_call_seconds" "Reads and writes of cloud resources";
    CLOUD_WRITES: Gauge "elevon_cloud_writes_under_way" "Creates, updates and deletes that have yet to end";
    HELD: Gauge "elevon_held_changes" "Changes that wait for approval";
    BUDGETS: Gauge "elevon_budgets" "Provider configurations in use, each with a budget of reads";
    STRAINED: Gauge "elevon_strained_budgets" "Budgets that are cut because calls fail or are slow";
    PLUGINS: Gauge "elevon_plugin_processes" "Plugin processes that run";
    PLUGIN_LIMIT: Gauge "elevon_plugin_processes_limit" "The most plugin processes at once";
    PLUGIN_WAITERS: Gauge "elevon_plugin_requests_waiting" "Passes that wait for a plugin process";
}
