//! The report as JSON, for `report --format json` and `/api/v1/report`. `docs/commands.md` describes its keys.
//!
//! The long lists are structs that borrow, since a tree of values for each would take several times as long.

use itertools::Itertools;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::Summary;
use super::context::Note;
use crate::quota::reading::{Reading, Status};
use crate::quota::subject::Subject;
use crate::time;

#[derive(Serialize)]
pub struct Report<'a> {
    time: jiff::Timestamp,
    past: bool,
    demo: bool,
    status: &'static str,
    complete: bool,
    recent_window_seconds: i64,
    quotas: Vec<Entry<'a, Usage<'a>>>,
    refusals: Vec<Entry<'a, Refusals<'a>>>,
    failures: Vec<Failures<'a>>,
    remedy: Option<Value>,
    unread_sources: Vec<Value>,
    gaps: Vec<Value>,
}

#[derive(Serialize)]
struct Entry<'a, T> {
    quota: &'static str,
    #[serde(flatten, serialize_with = "labels")]
    subject: &'a Subject,
    owner: Option<&'a str>,
    status: &'static str,
    cause: Option<Cause<'a>>,
    #[serde(flatten)]
    rest: T,
}

#[derive(Serialize)]
struct Cause<'a> {
    consumer: Option<&'a str>,
    job_project: Option<&'a str>,
    workload: Option<&'a str>,
}

#[derive(Serialize)]
struct Usage<'a> {
    unit: &'static str,
    usage: Option<f64>,
    limit: Option<f64>,
    limit_source: Option<&'static str>,
    ratio: Option<f64>,
    sustained_ratio: Option<f64>,
    level: &'static str,
    time_to_limit_seconds: Option<f64>,
    consumers: Vec<Consumer<'a>>,
    advice: Option<&'static str>,
    doubts: Vec<Value>,
}

#[derive(Serialize)]
struct Consumer<'a> {
    name: &'a str,
    usage: f64,
}

#[derive(Serialize)]
struct Refusals<'a> {
    reason: &'a str,
    last_15m: f64,
    last_24h: f64,
}

#[derive(Serialize)]
struct Failures<'a> {
    #[serde(flatten, serialize_with = "labels")]
    subject: &'a Subject,
    owner: Option<&'a str>,
    source: &'static str,
    refused: bool,
    #[serde(flatten)]
    counts: Refusals<'a>,
}

fn labels<S: Serializer>(subject: &&Subject, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(subject.labels())
}

fn entry<T>(reading: &Reading, rest: T) -> Entry<'_, T> {
    Entry {
        quota: reading.quota.id,
        subject: &reading.subject,
        owner: reading.owner.as_deref(),
        status: reading.status.as_str(),
        cause: reading.cause.as_ref().map(|cause| Cause {
            consumer: cause.consumer.as_deref(),
            job_project: cause.job_project.as_deref(),
            workload: cause.workload.as_deref(),
        }),
        rest,
    }
}

fn note(note: &Note) -> Value {
    json!({"kind": note.kind, "text": note.text, "fix": note.fix.as_ref().map(|fix| &fix.advice)})
}

impl<'a> Summary<'a> {
    pub fn as_json(&self) -> Report<'a> {
        let context = self.context;
        let measured = self.readings.iter().filter(|reading| reading.usage.is_some());
        let quotas = measured.sorted_by(|a, b| a.fullness().fullest_first(b.fullness())).map(|&reading| {
            let usage = Usage {
                unit: reading.quota.unit.as_str(),
                usage: reading.usage,
                limit: reading.limit_value(),
                limit_source: reading.limit.map(|limit| limit.source.as_str()),
                ratio: reading.ratio(),
                sustained_ratio: reading.sustained_ratio(),
                level: match reading.status {
                    Status::Ok | Status::Throttled => "normal",
                    Status::High => "warning",
                    Status::RunningOut | Status::Exhausted => "critical",
                },
                time_to_limit_seconds: reading.time_to_limit,
                consumers: reading
                    .consumers
                    .iter()
                    .map(|(name, usage)| Consumer { name, usage: *usage })
                    .collect(),
                advice: reading.advice.map(|advice| advice.as_str()),
                // A guess about a calm table is told by `limit_source`, and there can be thousands.
                doubts: match reading.status {
                    Status::Ok => Vec::new(),
                    _ => reading.doubts(context).iter().map(note).collect(),
                },
            };
            entry(reading, usage)
        });
        let refusals = self.refused().into_iter().flat_map(|reading| {
            let by_reason = reading.errors.iter();
            by_reason.map(|(reason, count)| {
                entry(reading, Refusals { reason, last_15m: count.recent, last_24h: count.day })
            })
        });
        let failures = self.failures.iter().map(|failed| Failures {
            subject: failed.subject,
            owner: failed.owner.map(|owner| &**owner),
            source: failed.source,
            refused: failed.is_refusal,
            counts: Refusals {
                reason: failed.reason,
                last_15m: failed.count.recent,
                last_24h: failed.count.day,
            },
        });
        let unread = context.unread.iter().map(|unread| {
            json!({
                "source": unread.source.kind.name,
                "project": unread.source.project.to_string(),
                "bq_location": unread.source.location.as_ref().map(ToString::to_string),
                "required": unread.source.kind.is_required,
                "reason": unread.failure.reason,
                "fix": unread.fix.advice,
            })
        });
        let first_to_mend = self.to_mend().next().or_else(|| self.calm().next());
        Report {
            time: time::timestamp(context.time),
            past: context.is_past,
            demo: context.is_demo,
            status: match self.status() {
                Status::Ok if !context.is_whole => "unknown",
                status => status.as_str(),
            },
            complete: context.is_whole,
            recent_window_seconds: context.recent_window,
            quotas: quotas.collect(),
            refusals: refusals.collect(),
            failures: failures.collect(),
            remedy: first_to_mend
                .map(|reading| json!({"quota": reading.quota.id, "steps": reading.remedy()})),
            unread_sources: unread.collect(),
            gaps: context.gaps.iter().map(note).collect(),
        }
    }
}
