//! Answers the sources' queries from their parameters, with the rows that their SQL would give.
//!
//! Each batch of jobs is a row of its own. That is finer than the SQL's groups, which a ledger allows.

use std::borrow::Cow;

use super::Demo;
use crate::google::Failure;
use crate::google::query::{Parameter, Query};
use crate::google::row::{Cell, Columns, Row};
use crate::time::{MINUTE, ceil};

/// A request of a flow carries this many rows and bytes.
const REQUEST_ROWS: i64 = 500;
const REQUEST_BYTES: i64 = 250_000;

type Text<'a> = Option<Cow<'a, str>>;

fn text<'a>(text: impl Into<Option<&'a str>>) -> Text<'a> {
    text.into().map(Cow::from)
}

fn number<'a>(number: impl ToString) -> Text<'a> {
    Some(number.to_string().into())
}

/// One query that is being answered.
struct Scan<'a> {
    query: &'a Query,
    /// `LEAST(@until, CURRENT_TIMESTAMP())`, which is the first second of which nothing is known.
    present: i64,
    columns: Columns,
    each: &'a mut (dyn FnMut(Row<'_>) + Send),
}

impl Query {
    fn parameter(&self, name: &str) -> Option<&Parameter> {
        self.parameters.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    /// The value of a timestamp or an integer parameter, or 0 if the query has none of that name.
    pub fn seconds(&self, name: &str) -> i64 {
        match self.parameter(name) {
            Some(Parameter::Integer(value) | Parameter::Timestamp(value)) => *value,
            Some(Parameter::Strings(_)) | None => 0,
        }
    }

    fn lists(&self, name: &str, item: &str) -> bool {
        matches!(self.parameter(name), Some(Parameter::Strings(items)) if items.iter().any(|it| it == item))
    }
}

impl Scan<'_> {
    fn covers(&self, project: &str, location: &str) -> bool {
        **self.query.project.name() == *project && **self.query.location.name() == *location
    }

    /// The earliest bucket that is read.
    fn since(&self) -> i64 {
        self.query.seconds("since").max(self.present - self.query.seconds("retention_seconds"))
    }

    fn emit<const N: usize>(&mut self, cells: [(&str, Text<'_>); N]) {
        if self.columns.is_empty() {
            self.columns = cells.iter().map(|(name, _)| (*name).to_owned()).zip(0..).collect();
        }
        (self.each)(Row { columns: &self.columns, cells: &cells.map(|(_, value)| Cell::from(value)) });
    }
}

impl Demo {
    pub(super) fn rows(
        &self,
        query: &Query,
        now: i64,
        each: &mut (dyn FnMut(Row<'_>) + Send),
    ) -> Result<(), Failure> {
        let present = query.seconds("until").min(now);
        let scan = &mut Scan { query, present, columns: Columns::default(), each };
        match query.source {
            "jobs" => self.jobs(scan, false),
            "workloads" => self.jobs(scan, true),
            "jobs_timeline" => self.timeline(scan),
            "streaming" | "write_api" => self.ingestion(scan),
            other => return Err(Failure::bad_response(format!("the demo has no view for {other}"))),
        }
        Ok(())
    }

    fn jobs(&self, scan: &mut Scan<'_>, has_labels: bool) {
        let query = scan.query;
        let reach = query.seconds(if has_labels { "retention_seconds" } else { "reach_seconds" });
        let first = query.seconds("created_since").max(scan.present - reach);
        let end = query.seconds("created_until").min(scan.present);
        for (index, jobs) in self.world.jobs.iter().enumerate() {
            if !scan.covers(&jobs.project, jobs.location) {
                continue;
            }
            let first = first.max(scan.since() - jobs.waits - jobs.runs);
            let error_text = jobs.error.map(|(_, message)| format!("\n{message}"));
            for (at, count) in jobs.batches(first - self.origin..end - self.origin) {
                let mut table = jobs.destination(at);
                if has_labels {
                    table = table.filter(|(dataset, table)| {
                        query.lists("tables", &format!("{}.{dataset}.{table}", jobs.project))
                    });
                    if table.is_none() && !query.lists("projects", &jobs.project) {
                        continue;
                    }
                }
                let created = self.origin + at;
                let started = Some(created + jobs.waits).filter(|at| *at < scan.present);
                let ended = started.map(|at| at + jobs.runs).filter(|at| *at < scan.present);
                let partitions = (jobs.partitions)(at) as u32;
                let is_hidden = !has_labels && jobs.table.is_none() && jobs.kind == "SELECT";
                scan.emit([
                    ("owner", text(&*jobs.project)),
                    ("principal", text(jobs.user)),
                    ("job_type", text(jobs.job_type())),
                    ("statement", text(jobs.is_query().then_some(jobs.kind))),
                    ("priority", text(jobs.is_query().then_some("INTERACTIVE"))),
                    ("reservation_id", text(jobs.reservation_id())),
                    ("in_script", None),
                    ("is_hidden", text(is_hidden.then_some("true"))),
                    ("destination_project", None),
                    ("destination_dataset", text(table.as_ref().map(|(dataset, _)| *dataset))),
                    ("destination_name", table.map(|(_, table)| table.into())),
                    ("decorated", None),
                    ("workload_name", text(jobs.workload.filter(|_| has_labels))),
                    ("error_reason", text(ended.and(jobs.error).map(|(reason, _)| reason))),
                    ("error_sample", text(ended.and(error_text.as_deref()))),
                    ("job_sample", has_labels.then(|| job_id(index, created).into())),
                    ("bucket", ended.and_then(number)),
                    ("first_created", number(created)),
                    ("first_started", started.and_then(number)),
                    ("job_count", number(count)),
                    ("byte_count", number(((jobs.bytes)(at) * f64::from(count)) as u64)),
                    ("partition_count", number(partitions.max(1) * count)),
                    ("most_partitions", number(partitions)),
                ]);
            }
        }
    }

    fn timeline(&self, scan: &mut Scan<'_>) {
        let has_principals = scan.query.sql.contains("user_email");
        for timeline in &self.world.timelines {
            if !scan.covers(&timeline.project, "US") {
                continue;
            }
            let (reservation, user) = timeline.share.unzip();
            for at in (ceil(scan.since(), MINUTE)..scan.present).step_by(MINUTE as usize) {
                let Some(minute) = (timeline.minute)(at - self.origin) else { continue };
                let [interactive, batch, slots] =
                    [minute.queued_interactive, minute.queued_batch, minute.slots].map(|it| it as i64);
                let slot_ms = |applies: bool| number(if applies { slots * 1000 * MINUTE } else { 0 });
                scan.emit([
                    ("owner", text(&*timeline.project)),
                    ("is_share", text(reservation.and(Some("true")))),
                    ("share_reservation", text(reservation)),
                    ("share_principal", text(user.filter(|_| has_principals))),
                    ("share_statement", text(reservation.and(Some("SELECT")))),
                    ("bucket", number(at)),
                    ("first_created", number(at)),
                    ("peak_pending", number(interactive + batch)),
                    ("peak_interactive", number(interactive)),
                    ("peak_batch", number(batch)),
                    ("on_demand_slot_ms", slot_ms(reservation.is_none())),
                    ("reserved_slot_ms", slot_ms(reservation.is_some())),
                    ("peak_shuffle", number(minute.shuffle_ratio)),
                ]);
            }
        }
    }

    fn ingestion(&self, scan: &mut Scan<'_>) {
        let first = ceil(scan.since().max(scan.query.seconds("created_since")), MINUTE);
        let end = scan.query.seconds("created_until").min(scan.present - MINUTE + 1);
        for flow in &self.world.flows {
            if flow.api != scan.query.source || !scan.covers(&flow.project, "US") {
                continue;
            }
            let (dataset, table) = flow.table.split_once('.').unwrap_or_default();
            for at in (first..end).step_by(MINUTE as usize) {
                let bytes = (flow.megabytes_a_second)(at - self.origin) * 1e6 * MINUTE as f64;
                let requests = bytes as i64 / REQUEST_BYTES;
                if requests > 0 {
                    scan.emit([
                        ("owner", text(&*flow.project)),
                        ("dataset_id", text(dataset)),
                        ("table_id", text(table)),
                        ("error_code", text(flow.code)),
                        ("bucket", number(at)),
                        ("request_count", number(requests)),
                        ("row_count", number(requests * REQUEST_ROWS)),
                        ("byte_count", number(requests * REQUEST_BYTES)),
                    ]);
                }
            }
        }
    }
}

/// The id of a job, from the position of its description and the time of its batch.
pub(super) fn job_id(index: usize, created: i64) -> String {
    format!("job_{created:x}{index:04x}")
}
