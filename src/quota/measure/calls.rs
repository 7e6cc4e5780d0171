//! The API calls that leave no job, from the audit logs.

use std::collections::BTreeMap;

use foldhash::HashMap;
use itertools::Itertools;

use crate::name::{Location, Name, TableId};
use crate::quota::activity::{Activity, CoveredJob, LoggedCalls, Table};
use crate::quota::catalogue::entry::Quota;
use crate::quota::reading::{Windowed, Writer};
use crate::quota::subject::{Per, SubjectRef};
use crate::source::audit_log::{AUDIT_LOG, Call};
use crate::source::ledger::COARSE_BUCKET;
use crate::time::{DAY, MINUTE, floor};

/// The changes that were made to each table through the API, if a quota counts them.
pub struct Updates<'a>(HashMap<(&'a TableId, &'a Location), Vec<LoggedCalls<'a>>>);

impl<'a> Updates<'a> {
    pub fn new(quota: &Quota, activity: &Activity<'a>) -> Self {
        let mut tables: HashMap<_, Vec<_>> = HashMap::default();
        let counted = if quota.logged_in == Some(&AUDIT_LOG) { &activity.calls[..] } else { &[] };
        for logged in counted.iter().filter(|logged| logged.call.refused_by.is_none()) {
            if let Some(table) = logged.calls.table.as_ref().zip(logged.call.location.as_ref()) {
                tables.entry(table).or_default().push(*logged);
            }
        }
        Self(tables)
    }

    pub fn of(&self, table: &Table<'a>) -> Option<&[LoggedCalls<'a>]> {
        table.has_calls.then(|| self.0.get(&(table.id, table.location))).flatten().map(Vec::as_slice)
    }
}

pub fn seconds<'a>(logged: &LoggedCalls<'a>) -> impl Iterator<Item = (i64, f64)> + use<'a> {
    logged.calls.counts.iter().map(|(at, count)| (*at, f64::from(*count)))
}

pub fn writer(LoggedCalls { call, .. }: &LoggedCalls<'_>, usage: f64) -> Writer {
    Writer { usage, ..Writer::outside_jobs(call.user.as_ref(), &call.project, &call.method) }
}

pub fn subject<'a>(per: Per, call: &'a Call) -> SubjectRef<'a> {
    SubjectRef {
        // A table's quota falls to the project if the table is not known.
        dataset: call
            .dataset
            .as_ref()
            .filter(|_| per == Per::Dataset || per == Per::Table && call.table.is_some()),
        table: call.table.as_ref().filter(|_| per == Per::Table),
        user: call.user.as_ref().filter(|_| matches!(per, Per::User | Per::Method)),
        method: (per == Per::Method).then_some(&call.method),
        ..SubjectRef::area(&call.project, call.location.as_ref().filter(|_| per.has_location()))
    }
}

/// Refused jobs that no logged call has yet been matched to, by quota, project, user and five minutes.
/// Google does not say that a refused `jobs.insert` never leaves a job as well.
#[derive(Default)]
pub struct RefusedJobs<'a>(HashMap<(&'static str, &'a Name, Option<&'a Name>), BTreeMap<i64, f64>>);

impl<'a> RefusedJobs<'a> {
    pub fn new(jobs: impl Iterator<Item = &'a CoveredJob<'a>>) -> Self {
        let mut all = Self::default();
        for (job, quota) in jobs.filter_map(|job| Some((job, job.key.error.as_ref()?.name?))) {
            let buckets = all.0.entry((quota, &job.key.project, job.key.user.as_ref())).or_default();
            for point in job.last(DAY) {
                *buckets.entry(floor(point.at(), COARSE_BUCKET)).or_default() += f64::from(point.sums.jobs);
            }
        }
        all
    }

    /// The refusals of a call that no job accounts for.
    pub fn unexplained(&mut self, logged: &LoggedCalls<'a>) -> Windowed {
        let LoggedCalls { call, source, as_of, .. } = *logged;
        let key = call.refused_by.filter(|_| call.method.starts_with("jobs."));
        let mut jobs = key.and_then(|quota| self.0.get_mut(&(quota, &call.project, call.user.as_ref())));
        let counts = seconds(logged).map(|(minute, mut left)| {
            // A job can end in the minute after its call.
            for bucket in [minute, minute + MINUTE].map(|at| floor(at, COARSE_BUCKET)).into_iter().dedup() {
                if let Some(jobs) = jobs.as_mut().and_then(|jobs| jobs.get_mut(&bucket)) {
                    let matched = left.min(*jobs);
                    (*jobs, left) = (*jobs - matched, left - matched);
                }
            }
            let is_recent = minute >= floor(as_of - source.recent_window, MINUTE);
            Windowed { recent: if is_recent { left } else { 0.0 }, day: left }
        });
        counts.sum()
    }
}
