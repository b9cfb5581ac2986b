use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Truth {
    True,
    False,
    Unknown,
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

/// One entry of `status.conditions`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub name: String,
    pub status: Truth,
    #[serde(default)]
    pub reason: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<String>,
}

impl Condition {
    pub fn new(name: &str, status: impl Into<Truth>, reason: &str) -> Self {
        Self {
            name: name.into(),
            status: status.into(),
            reason: reason.into(),
            message: String::new(),
            observed_generation: None,
            last_transition_time: None,
        }
    }

    #[must_use]
    pub fn saying(self, message: impl ToString) -> Self {
        Self { message: message.to_string(), ..self }
    }
}

/// An object's conditions, in the order that they first appeared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Conditions(Vec<Condition>);

impl Conditions {
    pub fn of(object: &Value) -> Self {
        let listed = object["status"]["conditions"].as_array().into_iter().flatten();
        Self(listed.filter_map(|condition| Condition::deserialize(condition).ok()).collect())
    }

    pub fn get(&self, name: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.name == name)
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.get(name).is_some_and(|condition| condition.status == Truth::True)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Condition> {
        self.0.iter()
    }

    /// The transition time moves only with the status, so saying the same thing again changes nothing.
    pub fn set(&mut self, mut condition: Condition, generation: Option<i64>, now: Timestamp) {
        condition.observed_generation = generation;
        condition.last_transition_time = self
            .get(&condition.name)
            .filter(|old| old.status == condition.status)
            .and_then(|old| old.last_transition_time.clone())
            .or_else(|| Some(format!("{now:.0}")));
        match self.0.iter_mut().find(|old| old.name == condition.name) {
            Some(old) => *old = condition,
            None => self.0.push(condition),
        }
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|condition| condition.name != name);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_follows_the_status() {
        let at = |second| Timestamp::new(second, 500).unwrap();
        let time = |conditions: &Conditions| conditions.get("Ready").unwrap().last_transition_time.clone().unwrap();
        let mut conditions = Conditions::default();
        conditions.set(Condition::new("Ready", false, "Creating"), Some(1), at(1));
        conditions.set(Condition::new("Ready", false, "Unavailable"), Some(2), at(2));
        assert_eq!(time(&conditions), "1970-01-01T00:00:01Z");
        conditions.set(Condition::new("Ready", true, "Available"), Some(2), at(3));
        assert_eq!(time(&conditions), "1970-01-01T00:00:03Z");
    }
}
