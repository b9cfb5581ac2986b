use std::time::Duration;

use prometheus_client::{
    metrics::{
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

type Labels = [(&'static str, &'static str); 2];

pub struct Metrics {
    registry: Registry,
    calls: Family<Labels, Histogram, fn() -> Histogram>,
}

impl Default for Metrics {
    fn default() -> Self {
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.01, 4.0, 9));
        let (mut registry, calls) = (Registry::default(), Family::new_with_constructor(histogram));
        registry.register("elevon_cloud_call_seconds", "Reads and writes of cloud resources", calls.clone());
        Self { registry, calls }
    }
}

impl Metrics {
    pub fn cloud_call(&self, operation: &'static str, succeeded: bool, took: Duration) {
        let labels = [("operation", operation), ("result", if succeeded { "success" } else { "error" })];
        self.calls.get_or_create(&labels).observe(took.as_secs_f64());
    }

    pub fn encode(&self) -> String {
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
