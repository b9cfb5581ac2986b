//! Watches. One is a position in the history and a timer; it reads on only as fast as its client does.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use elevon_structural::FieldError;
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep_until};

use super::Call;
use super::filter::Filter;
use super::list::{self, Window};
use super::view::Presenter;
use crate::access::Peer;
use crate::api::Api;
use crate::handler::Incoming;
use crate::reply::{self, JSON, Reply};
use crate::request::Query;
use crate::status::{Result, Status, Subject};
use crate::store::{Change, Cursor, Forgotten, Record};

const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);
/// Access is checked when a watch starts, so none may last for ever.
const MAX_SECONDS: u64 = 3600;
const CHUNK_BYTES: usize = 128 << 10;

type Event = (&'static str, Arc<Record>);

struct Watch {
    api: Arc<Api>,
    peer: Arc<Peer>,
    presenter: Presenter,
    filter: Arc<Filter>,
    cursor: Cursor,
    /// Picked and converted, but not yet written.
    pending: std::vec::IntoIter<Event>,
    marks_initial_end: bool,
    bookmarks: bool,
    /// The revision that the client would resume from.
    sent: u64,
    deadline: Instant,
    _slot: Option<OwnedSemaphorePermit>,
}

fn check_options(query: &Query) -> Result<()> {
    let (initial, matching) = (query.choice("sendInitialEvents").is_some(), query.get("resourceVersionMatch"));
    let rules = [
        (
            initial && matching != "NotOlderThan",
            "sendInitialEvents requires setting resourceVersionMatch to NotOlderThan",
        ),
        (
            !initial && !matching.is_empty(),
            "resourceVersionMatch is forbidden for watch unless sendInitialEvents is provided",
        ),
    ];
    let broken = rules.into_iter().filter(|(broken, _)| *broken);
    Subject::options("ListOptions")
        .check(broken.map(|(_, rule)| FieldError::forbidden("resourceVersionMatch", rule)).collect())
}

pub(super) async fn serve(call: &Call, request: Incoming, presenter: Presenter) -> Result<Reply> {
    let (api, query) = (&call.api, &request.query);
    check_options(query)?;
    let filter = Arc::new(Filter::new(call, query)?);
    let from = list::revision(query)?;
    let seconds = query.count("timeoutSeconds")?.unwrap_or_else(|| fastrand::u64(MAX_SECONDS / 2..MAX_SECONDS));
    let sends_initial = query.choice("sendInitialEvents").unwrap_or(from.is_none());
    // A revision that this store never had would hide every change up to it. The client must list again.
    if let Err(ahead) = list::check_not_ahead(api, from) {
        return if sends_initial {
            Err(ahead)
        } else {
            Ok(reply::bytes(200, JSON, error_event(&Status::expired(ahead.message))))
        };
    }

    let mut cursor = api.store.history.follow(&call.kind.resource, from.filter(|_| !sends_initial));
    let mut initial = Vec::new();
    if sends_initial {
        let page = list::read(call, filter.clone(), presenter.parts(), Window::default()).await?;
        cursor.skip_to(page.revision);
        initial.extend(presenter.prepare(api, page.records).await?.into_iter().map(|record| ("ADDED", record)));
    }
    let bookmarks = query.flag("allowWatchBookmarks");
    let watch = Watch {
        api: api.clone(),
        marks_initial_end: bookmarks && query.flag("sendInitialEvents"),
        bookmarks,
        sent: cursor.seen(),
        deadline: Instant::now() + Duration::from_secs(seconds.min(MAX_SECONDS)),
        pending: initial.into_iter(),
        peer: request.peer,
        _slot: request.slot,
        presenter,
        filter,
        cursor,
    };
    let chunks = futures::stream::unfold(Some(Box::new(watch)), async |watch| {
        let mut watch = watch?;
        match watch.next().await {
            Ok(Some(chunk)) => Some((Ok(chunk), Some(watch))),
            Ok(None) => watch.bookmark().map(|last| (Ok(last), None)),
            Err(status) => Some((Ok(error_event(&status)), None)),
        }
    });
    Ok(reply::stream(JSON, chunks))
}

fn error_event(status: &Status) -> Vec<u8> {
    format!("{}\n", json!({"type": "ERROR", "object": status.to_json()})).into_bytes()
}

impl Watch {
    /// The next events, or `None` when the watch is over.
    async fn next(&mut self) -> Result<Option<Vec<u8>>> {
        loop {
            if self.pending.len() > 0 {
                return self.write_pending().map(Some);
            }
            self.pending = Vec::new().into_iter();
            if std::mem::take(&mut self.marks_initial_end) {
                return Ok(Some(self.bookmark_with(Some("k8s.io/initial-events-end"))));
            }
            let now = Instant::now();
            if now >= self.deadline || self.peer.closing.is_cancelled() {
                return Ok(None);
            }
            let wake = if self.bookmarks { self.deadline.min(now + BOOKMARK_INTERVAL) } else { self.deadline };
            let changes = tokio::select! {
                biased;
                changes = self.cursor.next() => changes,
                () = self.peer.closing.cancelled() => return Ok(None),
                () = sleep_until(wake) => match self.bookmark() {
                    Some(bookmark) => return Ok(Some(bookmark)),
                    None => continue,
                },
            };
            let seen = self.cursor.seen();
            let changes = changes.map_err(|Forgotten(oldest)| {
                Status::expired(format_args!("too old resource version: {seen} ({oldest})"))
            })?;
            if changes.is_empty() {
                return Ok(None);
            }
            // Boxed, so that an idle watch does not carry the room for it.
            self.pending = Box::pin(self.events(changes)).await?.into_iter();
        }
    }

    async fn events(&mut self, changes: Vec<Arc<Change>>) -> Result<Vec<Event>> {
        let kind = &self.presenter.kind;
        if let Some(current) =
            self.api.index.kinds.get(&kind.group, &kind.names.plural).and_then(|it| it.at(&kind.version().name))
        {
            self.presenter.kind = current;
        }
        let (mut types, mut records) = (Vec::new(), Vec::new());
        for change in changes {
            let passes = !change.deleted && self.passes(&change.record).await?;
            let passed = match &change.before {
                Some(before) => self.passes(before).await?.then_some(before),
                None => None,
            };
            let (event, record) = match (passed, passes) {
                (None, false) => continue,
                (None, true) => ("ADDED", change.record.clone()),
                (Some(_), true) => ("MODIFIED", change.record.clone()),
                (Some(_), false) if change.deleted => ("DELETED", change.record.clone()),
                (Some(before), false) => {
                    ("DELETED", Arc::new(Record { revision: change.record.revision, ..Record::clone(before) }))
                }
            };
            types.push(event);
            records.push(record);
        }
        Ok(types.into_iter().zip(self.presenter.prepare(&self.api, records).await?).collect())
    }

    async fn passes(&self, record: &Arc<Record>) -> Result<bool> {
        let (kind, passes) = (&self.presenter.kind, self.filter.passes_metadata(record));
        if !passes || !self.filter.needs_body() {
            return Ok(passes);
        }
        let converted = Box::pin(self.api.present(kind, vec![record.clone()])).await?;
        Ok(converted.iter().all(|record| self.filter.passes_body(kind, record)))
    }

    fn write_pending(&mut self) -> Result<Vec<u8>> {
        let expected: usize = self.pending.as_slice().iter().take(64).map(|(_, record)| record.weight()).sum();
        let mut chunk = Vec::with_capacity(expected.min(CHUNK_BYTES));
        while chunk.len() < CHUNK_BYTES
            && let Some((event, record)) = self.pending.next()
        {
            let _ = write!(chunk, r#"{{"type":"{event}","object":"#);
            self.presenter.write_one(&record, &mut chunk)?;
            chunk.extend(b"}\n");
            self.sent = self.sent.max(record.revision);
        }
        Ok(chunk)
    }

    /// Tells the client how far it has got, if it cares and does not know.
    fn bookmark(&mut self) -> Option<Vec<u8>> {
        (self.bookmarks && self.cursor.seen() > self.sent).then(|| self.bookmark_with(None))
    }

    fn bookmark_with(&mut self, annotation: Option<&str>) -> Vec<u8> {
        self.sent = self.cursor.seen();
        let (api_version, kind) = self.presenter.type_of_one();
        let mut object =
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"resourceVersion": self.sent.to_string()}});
        if let Some(annotation) = annotation {
            object["metadata"]["annotations"][annotation] = "true".into();
        }
        format!("{}\n", json!({"type": "BOOKMARK", "object": object})).into_bytes()
    }
}
