//! Keeping the secrets that a function was handed out of what it says.

use base64::{Engine, prelude::BASE64_STANDARD};
use elevon_model::Redactor;

use crate::Request;

impl Request {
    /// Removes credentials, connection details and the data of Secrets, whether plain, quoted or in base64.
    pub fn redact<'a>(&self, messages: impl IntoIterator<Item = &'a mut String>) {
        let mut secrets = None;
        for message in messages {
            *message = secrets.get_or_insert_with(|| Redactor::from_iter(self.secrets())).redact(message);
        }
    }

    fn secrets(&self) -> Vec<String> {
        let states = [&*self.observed, &self.desired];
        let resources = || states.iter().flat_map(|state| state.resources.values().chain([&state.composite]));
        let handed = resources().map(|resource| &resource.connection_details).chain(self.credentials.values());
        let required = self.required_resources.values().chain(self.extra_resources.values()).flatten();
        let objects = resources().map(|resource| &resource.object).chain(required);
        let stored =
            objects.filter(|object| object["kind"] == "Secret").filter_map(|secret| secret["data"].as_object());
        let stored = stored.flatten().filter_map(|(_, value)| BASE64_STANDARD.decode(value.as_str()?).ok());

        let values = handed.flat_map(|data| data.values().cloned()).chain(stored);
        values.flat_map(|value| [BASE64_STANDARD.encode(&value), String::from_utf8_lossy(&value).into()]).collect()
    }
}
