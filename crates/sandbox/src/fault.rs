use serde::{Deserialize, Serialize};

/// Something that goes wrong for requests to either cloud. The first fault that matches a request takes effect.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    /// Such as `PUT`, or `*` for any.
    pub method: String,
    /// How the request's path ends, in any case. `*` stands for any text: `subnets/*` matches every subnet.
    pub path: String,
    pub effect: Effect,
    /// How many more requests it hits; all of them if absent.
    pub times: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Effect {
    /// Answer with this status, and do nothing.
    Fail(u16),
    /// Answer 429, and ask for a pause of this many seconds.
    Throttle(u32),
    /// Wait this many milliseconds, then carry on.
    Delay(u64),
    /// Do it, but keep the reply until the faults are cleared.
    Withhold,
    /// Do it, and keep the operation running for this many milliseconds.
    SlowOperation(u64),
    /// Store the resource, and then let the operation fail with this error code, such as `QuotaExceeded`.
    FailOperation(String),
}

impl Fault {
    pub fn new(method: &str, path: &str, effect: Effect) -> Self {
        Self { method: method.into(), path: path.into(), effect, times: None }
    }

    #[must_use]
    pub fn times(self, times: u32) -> Self {
        Self { times: Some(times), ..self }
    }
}

#[derive(Clone, Default, Serialize)]
pub struct Faults(Vec<Fault>);

impl Faults {
    pub fn add(&mut self, fault: Fault) {
        self.0.push(fault);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// The effect on this request, which uses up one of the fault's times.
    pub fn take(&mut self, method: &str, path: &str) -> Option<Effect> {
        self.0.retain(|fault| fault.times != Some(0));
        let fault = self.0.iter_mut().find(|fault| matches(&fault.method, method) && matches(&fault.path, path))?;
        fault.times = fault.times.map(|times| times - 1);
        Some(fault.effect.clone())
    }
}

pub fn matches(pattern: &str, text: &str) -> bool {
    let (pattern, text) = (pattern.to_lowercase(), text.to_lowercase());
    let mut parts = pattern.rsplit('*');
    let head = parts.next().and_then(|last| text.strip_suffix(last));
    head.and_then(|head| parts.try_fold(head, |head, part| head.rfind(part).map(|start| &head[..start]))).is_some()
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_pattern_matches_the_end_of_a_path() {
        let subnet = "/subscriptions/1/resourceGroups/shop/providers/Microsoft.Network/virtualNetworks/a/subnets/b";
        for pattern in ["*", "subnets/B", "subnets/*", "resourcegroups/shop/*/b", subnet] {
            assert!(matches(pattern, subnet), "{pattern}");
        }
        for pattern in ["resourceGroups/shop", "virtualNetworks/a", "subnets/*/shop/*"] {
            assert!(!matches(pattern, subnet), "{pattern}");
        }
    }
}
