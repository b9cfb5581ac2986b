//! Fetches a source every period, and reads each new commit.

use std::{path::PathBuf, sync::Arc, time::Duration};

use elevon_model::Redactor;
use elevon_sources::{Fetcher, RenderError, SourceError};
use elevon_sync::{Code, Fault, Format, Identity, Outcome, Reader, Report, Source};
use tokio::{sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Signals,
    setup::{Obstacle, Setup},
    worker::RETRY,
};
use crate::context::Context;

/// However often pushes are announced.
const SHORTEST_GAP: Duration = Duration::from_millis(50);

pub struct Commit {
    pub name: String,
    pub source: Source,
}

#[derive(Clone)]
pub enum News {
    Read(Arc<Commit>),
    /// It could not be fetched, read or parsed.
    Unreadable(Outcome),
    Unbuildable(Outcome),
}

impl News {
    pub fn tell(&self, report: &mut Report) {
        let fine = |commit: &str| Some(Outcome { commit: commit.into(), faults: Vec::new() });
        (report.source, report.rendering) = match self {
            Self::Read(commit) => (fine(&commit.name), fine(&commit.name)),
            Self::Unreadable(outcome) => (Some(outcome.clone()), None),
            Self::Unbuildable(outcome) => (fine(&outcome.commit), Some(outcome.clone())),
        };
        report.is_built = matches!(self, Self::Read(commit) if commit.source.is_built);
    }
}

pub struct Feed {
    news: watch::Receiver<Option<News>>,
    _task: AbortOnDropHandle<()>,
}

/// Where the copies of a sync's source are.
pub fn folder(cx: &Context, uid: &str) -> PathBuf {
    cx.options.finder.cache_dir.join("sync-v1").join(uid)
}

impl Feed {
    pub async fn start(cx: &Context, sync: &Identity, setup: &Setup, signals: &Arc<Signals>) -> Result<Self, Obstacle> {
        // The feed before this one may still be clearing its own away.
        let work = folder(cx, &setup.uid).join(format!("{:08x}", fastrand::u32(..)));
        let follower = Follower {
            fetcher: Fetcher::new(setup.origin(cx, sync).await?, setup.access()?, work),
            reader: Reader::default(),
            redactor: setup.redactor(),
            dir: setup.spec.source.dir.clone(),
            format: setup.spec.format,
            latest: None,
        };
        let (sender, news) = watch::channel(None);
        let task = tokio::spawn(follower.follow(setup.spec.period, sender, signals.clone()));
        Ok(Self { news, _task: AbortOnDropHandle::new(task) })
    }

    /// `None` until the first fetch has ended.
    pub fn latest(&self) -> Option<News> {
        self.news.borrow().clone()
    }
}

struct Follower {
    fetcher: Fetcher,
    reader: Reader,
    redactor: Redactor,
    dir: String,
    format: Option<Format>,
    /// The last commit that was read, for better or worse.
    latest: Option<(String, News)>,
}

impl Follower {
    async fn follow(mut self, period: Duration, sender: watch::Sender<Option<News>>, signals: Arc<Signals>) {
        let mut failures = 0;
        loop {
            let news = self.look().await;
            failures = if news.is_ok() { 0 } else { failures + 1 };
            let (Ok(news) | Err(news)) = news;
            let is_same = match (sender.send_replace(Some(news.clone())), &news) {
                (Some(News::Read(old)), News::Read(new)) => Arc::ptr_eq(&old, new),
                _ => false,
            };
            if !is_same {
                signals.wake.notify_one();
            }
            tokio::time::sleep(SHORTEST_GAP).await;
            let pause = if failures == 0 { period } else { period.min(RETRY.after(failures)) };
            let _ = timeout(pause.saturating_sub(SHORTEST_GAP), signals.fetch.notified()).await;
        }
    }

    /// An error is worth another try.
    async fn look(&mut self) -> Result<News, News> {
        let known = self.latest.as_ref().map(|(commit, _)| commit.clone()).unwrap_or_default();
        let commit =
            self.fetcher.fetch().await.map_err(|error| News::Unreadable(self.failure(&known, Code::Source, &error)))?;
        if let Some((_, news)) = self.latest.as_ref().filter(|_| known == commit) {
            return Ok(news.clone());
        }
        let rendered = self.fetcher.render(&self.dir).await.map_err(|error| match error {
            RenderError::Unreadable(error) => News::Unreadable(self.failure(&commit, Code::Source, &error)),
            RenderError::Build(error) => News::Unbuildable(self.failure(&commit, Code::Rendering, &error)),
        })?;
        let (mut reader, dir, format) = (std::mem::take(&mut self.reader), self.dir.clone(), self.format);
        let read = tokio::task::spawn_blocking(move || {
            let format = Format::of(format, rendered.is_built, rendered.has_system_folder);
            (reader.read(&dir, format, rendered.is_built, rendered.files), reader)
        });
        let (read, reader) =
            read.await.unwrap_or_else(|error| (Err(vec![Fault::new(Code::Source, error)]), Reader::default()));
        let news = match read {
            Ok(source) => News::Read(Arc::new(Commit { name: commit.clone(), source })),
            Err(faults) => News::Unreadable(Outcome { commit: commit.clone(), faults }),
        };
        (self.reader, self.latest) = (reader, Some((commit, news.clone())));
        Ok(news)
    }

    fn failure(&self, commit: &str, code: Code, error: &SourceError) -> Outcome {
        Outcome { commit: commit.into(), faults: vec![Fault::new(code, self.redactor.redact(&error.to_string()))] }
    }
}
