//! Time series in Prometheus' classic text format, in which upstream's names can be spelled as they are.

use std::{collections::BTreeMap, fmt};

/// Of one metric. Labels name kinds, Functions and namespaces, of which users can make any number.
const MOST_SERIES: usize = 1000;
const BEYOND: &str = "(other)";

#[derive(Clone, Copy)]
pub enum Shape {
    Counter,
    Gauge,
    /// The upper bounds of its buckets.
    Histogram(&'static [f64]),
}

#[derive(Clone, Copy)]
pub struct Metric {
    pub name: &'static str,
    pub help: &'static str,
    pub shape: Shape,
}

pub type Labels<'a> = &'a [(&'a str, &'a str)];

#[derive(Default)]
struct Sample {
    sum: f64,
    count: u64,
    buckets: Vec<u64>,
}

/// A series costs nothing until it has a value.
#[derive(Default)]
pub struct Series(BTreeMap<&'static str, (Metric, BTreeMap<String, Sample>)>);

fn spelled<'a>(labels: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let escaped = |value: &str| value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    Vec::from_iter(labels.map(|(name, value)| format!("{name}=\"{}\"", escaped(value)))).join(",")
}

impl Series {
    /// Adds to a counter or gauge, or makes an observation for a histogram.
    pub fn add(&mut self, metric: Metric, labels: Labels<'_>, value: f64) {
        let (_, samples) = self.0.entry(metric.name).or_insert_with(|| (metric, BTreeMap::new()));
        let mut key = spelled(labels.iter().copied());
        if samples.len() >= MOST_SERIES && !samples.contains_key(&key) {
            key = spelled(labels.iter().map(|(name, _)| (*name, BEYOND)));
        }
        let sample = samples.entry(key).or_default();
        (sample.sum, sample.count) = (sample.sum + value, sample.count + 1);
        if let Shape::Histogram(bounds) = metric.shape {
            sample.buckets.resize(bounds.len(), 0);
            sample.buckets.iter_mut().zip(bounds).for_each(|(count, bound)| *count += u64::from(value <= *bound));
        }
    }
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (Metric { name, help, shape }, samples) in self.0.values() {
            let kind = match shape {
                Shape::Counter => "counter",
                Shape::Gauge => "gauge",
                Shape::Histogram(_) => "histogram",
            };
            writeln!(f, "# HELP {name} {help}\n# TYPE {name} {kind}")?;
            for (labels, Sample { sum, count, buckets }) in samples {
                let (braced, before) = if labels.is_empty() {
                    Default::default()
                } else {
                    (format!("{{{labels}}}"), format!("{labels},"))
                };
                let Shape::Histogram(bounds) = shape else {
                    writeln!(f, "{name}{braced} {sum}")?;
                    continue;
                };
                for (bound, count) in bounds.iter().zip(buckets) {
                    writeln!(f, "{name}_bucket{{{before}le=\"{bound}\"}} {count}")?;
                }
                writeln!(
                    f,
                    "{name}_bucket{{{before}le=\"+Inf\"}} {count}\n{name}_sum{braced} {sum}\n{name}_count{braced} {count}"
                )?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_add_up_labels_are_escaped_and_series_are_bounded() {
        let mut series = Series::default();
        let histogram = Metric { name: "h", help: "H", shape: Shape::Histogram(&[1.0, 2.5]) };
        [0.5, 2.0, 9.0].into_iter().for_each(|value| series.add(histogram, &[("a", "x\"\n")], value));
        let expected = r#"# HELP h H
# TYPE h histogram
h_bucket{a="x\"\n",le="1"} 1
h_bucket{a="x\"\n",le="2.5"} 2
h_bucket{a="x\"\n",le="+Inf"} 3
h_sum{a="x\"\n"} 11.5
h_count{a="x\"\n"} 3
"#;
        assert_eq!(series.to_string(), expected);

        let counter = Metric { name: "c", help: "C", shape: Shape::Counter };
        (0..MOST_SERIES + 5).for_each(|n| series.add(counter, &[("a", &n.to_string())], 1.0));
        assert!(series.to_string().contains("c{a=\"(other)\"} 5\n"));
    }
}
