//! Ingestion by table and outcome.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::ingest::Stream;
use crate::name::Name;
use crate::quota::activity::Activity;
use crate::quota::reading::Windowed;
use crate::quota::subject::{Per, Subject};
use crate::source::Kind;
use crate::source::ingest::{IngestSums, RequestOutcome};
use crate::time::MINUTE;

/// The requests into one table through one API.
#[derive(Clone)]
pub struct Flow {
    /// Without a table, it stands for all the tables of its area that are not named.
    pub subject: Subject,
    pub owner: Option<Name>,
    pub api: &'static Kind,
    /// The seconds that `recent` covers.
    pub recent_window: i64,
    pub by_code: BTreeMap<(Name, RequestOutcome), Windowed<IngestSums>>,
    /// The seconds from the first to the last minute with failures, within the last half hour.
    pub failing_for: i64,
}

impl Flow {
    pub fn requests(&self, test: impl Fn(RequestOutcome) -> bool) -> Windowed {
        let counted = self.by_code.iter().filter(|((_, outcome), _)| test(*outcome));
        counted.map(|(_, sums)| Windowed { recent: sums.recent.requests, day: sums.day.requests }).sum()
    }

    pub fn failed_requests(&self) -> Windowed {
        self.requests(|outcome| outcome != RequestOutcome::Ok)
    }

    /// The code with which most of its recent requests that failed did so.
    pub fn commonest_failure(&self) -> Option<&Name> {
        let failed = self.by_code.iter().filter(|((_, outcome), _)| *outcome != RequestOutcome::Ok);
        failed.max_by(|a, b| a.1.recent.requests.total_cmp(&b.1.recent.requests)).map(|((code, _), _)| code)
    }
}

pub fn flows(activity: &Activity<'_>) -> Vec<Flow> {
    let mut flows = Vec::new();
    for (api, view) in &activity.ingestion {
        let live =
            view.entries.iter().filter(|stream| stream.coverage.is_live && stream.totals().requests > 0.0);
        let by_table = live.into_group_map_by(|stream| {
            Per::Table.subject(&stream.key.project, stream.coverage.location, stream.key.table.as_ref(), None)
        });
        flows.extend(by_table.into_iter().map(|(subject, streams)| flow(subject.to_owned(), api, &streams)));
    }
    flows
}

fn flow(subject: Subject, api: &'static Kind, streams: &[&Stream<'_>]) -> Flow {
    let by_code = streams.iter().map(|stream| {
        let sums = Windowed { recent: IngestSums::of(stream.recent()), day: stream.totals() };
        ((stream.key.code.clone(), stream.key.outcome), sums)
    });
    let failed = streams.iter().filter(|stream| stream.key.outcome != RequestOutcome::Ok);
    let minutes = failed.flat_map(|stream| stream.last(30 * MINUTE)).map(|point| point.at());
    Flow {
        subject,
        owner: None,
        api,
        recent_window: streams.first().map_or(0, |stream| stream.coverage.recent_window),
        by_code: by_code.collect(),
        failing_for: minutes.minmax().into_option().map_or(0, |(first, last)| last - first),
    }
}
