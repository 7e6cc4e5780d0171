//! The queries on JOBS_TIMELINE and on the two ingestion views.

use itertools::Itertools;

use super::{ViewRead, all_of, moment, quoted};
use crate::quota::catalogue::entry::Unit;
use crate::quota::reading::Reading;
use crate::source::ingest::STREAMING;
use crate::time::{DAY, MINUTE, floor};

const TIMELINE_COLUMNS: &str =
    "project_id, job_id, job_creation_time, period_start, statement_type, reservation_id, period_slot_ms";

/// Only a reservation's slots can lie in more than one of `views`.
pub fn timeline(reading: &Reading, views: &[&ViewRead]) -> Option<String> {
    const SECOND: &str = "period_start";
    const MINUTES: &str = "TIMESTAMP_TRUNC(period_start, MINUTE)";
    const ON_DEMAND: &str =
        "SUM(IF(reservation_id IS NULL AND statement_type != 'SCRIPT',\n    period_slot_ms, 0)) / 60000";
    let (subject, view) = (&reading.subject, views.iter().max_by_key(|view| view.until)?);
    let own = Some(format!("project_id = {}", quoted(&subject.project)));
    let (step, rows, figure) = match reading.quota.id {
        "pending_jobs" => (SECOND, own, "COUNTIF(state = 'PENDING')"),
        "queued_interactive_queries" => {
            (SECOND, own, "COUNTIF(state = 'PENDING' AND priority = 'INTERACTIVE')")
        }
        "queued_batch_queries" => (
            SECOND,
            own,
            "COUNTIF(state = 'PENDING' AND priority = 'BATCH'\n    AND statement_type IS NOT NULL)",
        ),
        "shuffle_size" => (
            SECOND,
            own,
            "SUM(IF(IFNULL(statement_type, '') != 'SCRIPT',\n    period_shuffle_ram_usage_ratio, 0))",
        ),
        "on_demand_slots" => (MINUTES, own, ON_DEMAND),
        "on_demand_slots_per_organization" => (MINUTES, None, ON_DEMAND),
        "reservation_slots" => {
            let id = format!(
                "{}:{}.{}",
                subject.project,
                subject.location.as_ref()?,
                subject.reservation.as_ref()?
            );
            let rows = format!("LOWER(reservation_id) = {}", quoted(&id.to_lowercase()));
            (
                MINUTES,
                Some(rows),
                "SUM(IF(IFNULL(statement_type, '') != 'SCRIPT', period_slot_ms, 0)) / 60000",
            )
        }
        _ => return None,
    };
    let start = view.first_peak_minute();
    let times = [
        format!("job_creation_time >= {}", moment(start - DAY)),
        format!("period_start >= {}", moment(start)),
        format!("period_start < {}", moment(view.until)),
        "period_start < TIMESTAMP_ADD(job_creation_time, INTERVAL 24 HOUR)".into(),
    ];
    let mut parts =
        views.iter().map(|view| format!("SELECT {TIMELINE_COLUMNS}\n  FROM {}", view.path("JOBS_TIMELINE")));
    let from = match views {
        [view] => view.path("JOBS_TIMELINE"),
        _ => format!("(\n  {}\n)", parts.join("\n  UNION DISTINCT\n  ")),
    };
    Some(format!(
        "SELECT
  {figure} AS figure,
  {step} AS period, COUNT(DISTINCT job_id) AS jobs
FROM {from}
WHERE {}
GROUP BY period
ORDER BY figure DESC
LIMIT 20
",
        all_of(times.into_iter().chain(rows), ""),
    ))
}

pub fn throughput(reading: &Reading, view: &ViewRead) -> String {
    let subject = &reading.subject;
    let column = if reading.quota.unit == Unit::BytesPerSecond { "total_input_bytes" } else { "total_rows" };
    // As of a past time, a minute that had not ended is left out.
    let last = if view.until > view.state.as_of { view.state.as_of } else { view.until - MINUTE };
    let times = [
        format!("start_timestamp >= {}", moment(view.first_peak_minute())),
        format!("start_timestamp <= {}", moment(floor(last, MINUTE))),
        "IFNULL(error_code, '')\n  NOT IN ('QUOTA_EXCEEDED', 'RATE_LIMIT_EXCEEDED', 'RESOURCE_EXHAUSTED')"
            .into(),
    ];
    let names = [
        ("project_id", Some(&subject.project)),
        ("dataset_id", subject.dataset.as_ref()),
        ("table_id", subject.table.as_ref()),
    ];
    let names = names.into_iter().filter_map(|(column, name)| Some(format!("{column} = {}", quoted(name?))));
    format!(
        "SELECT SUM(SUM({column})) OVER (PARTITION BY start_timestamp) / 60 AS figure,
  start_timestamp, dataset_id, table_id, SUM({column}) / 60 AS used
FROM {}
WHERE {}
GROUP BY start_timestamp, dataset_id, table_id
ORDER BY figure DESC, used DESC
LIMIT 100
",
        view.path(if view.source.kind == &STREAMING { "STREAMING_TIMELINE" } else { "WRITE_API_TIMELINE" }),
        all_of(times.into_iter().chain(names), ""),
    )
}
