use std::{
    fmt::Debug,
    thread,
    time::{Duration, Instant},
};

/// What a probe saw: `true`, `Some` and `Ok` end the wait. The last `Err` is shown if the deadline passes.
pub trait Outcome {
    type Value;

    fn into_result(self) -> Result<Self::Value, String>;
}

impl Outcome for bool {
    type Value = ();

    fn into_result(self) -> Result<(), String> {
        self.then_some(()).into_result()
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;

    fn into_result(self) -> Result<T, String> {
        self.ok_or_else(String::new)
    }
}

impl<T, E: Debug> Outcome for Result<T, E> {
    type Value = T;

    fn into_result(self) -> Result<T, String> {
        self.map_err(|error| format!("; last seen: {error:#?}"))
    }
}

/// Probes until it succeeds, less often as time passes, and panics at the deadline.
#[track_caller]
pub fn eventually<O: Outcome>(deadline: Duration, what: &str, mut probe: impl FnMut() -> O) -> O::Value {
    let start = Instant::now();
    loop {
        let (is_last, asked) = (start.elapsed() >= deadline, Instant::now());
        match probe().into_result() {
            Ok(value) => return value,
            Err(seen) if is_last => panic!("waited {deadline:?} for {what}{seen}"),
            // A probe is often a run of kubectl, which must not take the processors from what it waits for.
            Err(_) => thread::sleep(
                (start.elapsed() / 10).max(asked.elapsed() * 2).clamp(Duration::from_millis(5), Duration::from_secs(1)),
            ),
        }
    }
}
