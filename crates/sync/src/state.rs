/// How far an object has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Unsent,
    /// For something else.
    Waiting(String),
    Working(String),
    /// Something is wrong that may yet come right.
    Troubled(String),
    /// The server did not take it.
    Refused(String),
    Done(String),
}

impl State {
    pub fn text(&self) -> &str {
        match self {
            Self::Unsent => "not sent",
            Self::Waiting(text)
            | Self::Working(text)
            | Self::Troubled(text)
            | Self::Refused(text)
            | Self::Done(text) => text,
        }
    }

    pub fn is_done(&self) -> bool {
        matches!(self, Self::Done(_))
    }
}
