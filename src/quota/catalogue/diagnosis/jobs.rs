//! The queries on JOBS. Their conditions say in SQL what the catalogue's rules say in Rust, and the
//! tests hold each to the exporter's own figure.

use itertools::Itertools;

use super::{ViewRead, all_of, moment, quoted};
use crate::job::{Job, JobKind, State, Work};
use crate::quota::catalogue::entry::{Count, Period, Quota, Unit};
use crate::quota::reading::Reading;
use crate::quota::select::PEOPLE;
use crate::quota::subject::Per;
use crate::source::ledger::{COARSE_BUCKET, Key};
use crate::time::{DAY, floor};

const PRINCIPAL: &str = "IFNULL(NULLIF(user_email, ''), principal_subject)";
/// The views of different scopes share these columns, but not all of theirs.
const COLUMNS: &str = "project_id, job_id, user_email, principal_subject, job_type, statement_type, \
    continuous, state, creation_time, start_time, end_time, destination_table, error_result, \
    total_modified_partitions, priority";

const CHARGED: &str =
    "(error_result.reason IS NULL\n  OR job_type != 'QUERY' AND error_result.reason != 'quotaExceeded')";
const NOT_CONTINUOUS: &str = "continuous IS NOT TRUE";
const WRITE: &str = "(job_type IN ('LOAD', 'COPY')\n  OR statement_type IN ('SELECT', 'CREATE_TABLE_AS_SELECT', 'LOAD_DATA'))";
const WRITE_OR_DML: &str = "(job_type IN ('LOAD', 'COPY')\n  OR statement_type IN ('SELECT', 'CREATE_TABLE_AS_SELECT', 'LOAD_DATA',\n    'INSERT', 'UPDATE', 'DELETE', 'MERGE', 'TRUNCATE_TABLE'))";
const UPDATE: &str = "(job_type IN ('LOAD', 'COPY')\n  OR statement_type IN ('SELECT', 'LOAD_DATA', 'INSERT', 'UPDATE',\n    'DELETE', 'MERGE', 'TRUNCATE_TABLE')\n  OR REGEXP_CONTAINS(statement_type, r'^(CREATE|ALTER|DROP)_')\n    AND statement_type != 'CREATE_MODEL')";
const NOT_THROTTLED: &str =
    "IFNULL(error_result.reason, '')\n  NOT IN ('rateLimitExceeded', 'jobRateLimitExceeded')";
const DML_KINDS: &str = "('INSERT', 'UPDATE', 'DELETE', 'MERGE', 'TRUNCATE_TABLE')";
const DML: &str = "statement_type IN ('INSERT', 'UPDATE', 'DELETE', 'MERGE', 'TRUNCATE_TABLE')";
const CREATE_MODEL: &str = "statement_type = 'CREATE_MODEL'";
const INTERACTIVE: &str = "job_type = 'QUERY' AND IFNULL(priority, '') != 'BATCH'";

/// Whether the quota's rule counts pending, running or finished jobs, and which of those.
fn counted(quota: &Quota) -> Option<(State, &'static [&'static str])> {
    use State::{Done, Pending, Running};
    Some(match quota.id {
        "table_modifications_per_day"
        | "partition_modifications_column_per_day"
        | "partition_modifications_ingestion_per_day" => (Done, &[WRITE, CHARGED, NOT_CONTINUOUS]),
        "partitions_per_job" => (Done, &[WRITE_OR_DML, CHARGED, NOT_CONTINUOUS]),
        "table_update_rate" | "partitioned_table_update_rate" => {
            (Done, &[UPDATE, CHARGED, NOT_THROTTLED, NOT_CONTINUOUS])
        }
        "dml_rate_per_table" => (Done, &[DML, CHARGED, NOT_CONTINUOUS]),
        "dml_queued_per_table" => (Pending, &["statement_type IN ('UPDATE', 'DELETE', 'MERGE')"]),
        "dml_insert_queued_per_table" => (Pending, &["statement_type = 'INSERT'"]),
        "query_usage_per_day" | "query_usage_per_user_per_day" => (
            Done,
            &[
                "IFNULL(job_type, '') NOT IN ('LOAD', 'COPY', 'EXTRACT')",
                "IFNULL(statement_type, '') != 'SCRIPT'",
                "IFNULL(reservation_id, '') = ''",
            ],
        ),
        "queued_interactive_queries" | "interactive_queue_wait" => (Pending, &[INTERACTIVE]),
        "queued_batch_queries" | "batch_queue_wait" => {
            (Pending, &["job_type = 'QUERY' AND priority = 'BATCH'"])
        }
        "dml_queue_wait" => (
            Pending,
            &["statement_type IN ('INSERT', 'UPDATE', 'DELETE', 'MERGE')", "IFNULL(priority, '') != 'BATCH'"],
        ),
        "pending_jobs" => (Pending, &[]),
        "concurrent_script_queries" | "script_execution_time" => (Running, &["statement_type = 'SCRIPT'"]),
        "create_model_statements" => (Done, &[CREATE_MODEL, CHARGED]),
        "create_model_execution_time" => (Running, &[CREATE_MODEL]),
        "search_index_statements_per_day" => {
            (Done, &["statement_type IN ('CREATE_SEARCH_INDEX', 'ALTER_SEARCH_INDEX')", CHARGED])
        }
        "search_index_statements_per_table" => {
            (Done, &["REGEXP_CONTAINS(statement_type, r'^(CREATE|ALTER|DROP)_SEARCH_INDEX$')", CHARGED])
        }
        "vector_index_statements_per_day" => (Done, &["statement_type = 'CREATE_VECTOR_INDEX'", CHARGED]),
        "vector_index_statements_per_table" => {
            (Done, &["statement_type IN ('CREATE_VECTOR_INDEX', 'DROP_VECTOR_INDEX')", CHARGED])
        }
        "execution_time" => (
            Running,
            &[
                "job_type IN ('QUERY', 'LOAD')",
                "IFNULL(statement_type, '') NOT IN ('SCRIPT', 'CREATE_MODEL', 'CALL')",
            ],
        ),
        "load_jobs_per_day" => (Done, &["job_type = 'LOAD'", CHARGED]),
        "copy_jobs_per_day" => (Done, &["job_type = 'COPY'", CHARGED]),
        "extract_jobs_per_day" | "extract_bytes_per_day" => (
            Done,
            &["job_type = 'EXTRACT'", CHARGED, "IFNULL(reservation_id, '') IN ('', 'default-pipeline')"],
        ),
        _ => return None,
    })
}

/// `views` are all in one location.
pub fn usage(reading: &Reading, count: Count, views: &[&ViewRead]) -> Option<String> {
    let (state, conditions) = counted(reading.quota)?;
    let view = views.iter().max_by_key(|view| view.until)?;
    let (as_of, until) = (view.state.as_of, view.until);
    let seconds_since = |column: &str| format!("{as_of} - UNIX_SECONDS({column})");
    let amount = match (count, reading.quota.unit) {
        (Count::Largest(_), _) => "IFNULL(total_modified_partitions, 0)".into(),
        (Count::LongestRunning, _) => seconds_since("start_time"),
        (Count::LongestWait, _) => seconds_since("creation_time"),
        (_, Unit::Count("partitions")) => "GREATEST(IFNULL(total_modified_partitions, 1), 1)".into(),
        (_, Unit::Bytes) => "IF(job_type = 'EXTRACT', total_bytes_processed, total_bytes_billed)".into(),
        _ => "1".to_owned(),
    };
    let times = match count {
        Count::Total(Period::PacificDay, _) => {
            finished(view.state.days.pacific, view.state.days.pacific, until)
        }
        Count::Total(Period::Rolling(window), _) => ended_since(floor(as_of - window, COARSE_BUCKET), until),
        Count::Largest(_) => ended_since(view.state.days.rolling, until),
        Count::Burst { .. } => ended_since(view.first_peak_second(), until),
        Count::Unfinished | Count::LongestRunning | Count::LongestWait => {
            let work = if conditions.contains(&CREATE_MODEL) { Work::CreateModel } else { Work::Other };
            unfinished(
                &Job { state, kind: JobKind { work, ..JobKind::default() }, ..Job::default() },
                as_of,
                until,
            )
        }
    };
    let terms = times.into_iter().chain(subject(reading)).chain(conditions.iter().map(|term| (*term).into()));
    let jobs = format!(
        "WITH jobs AS (
  SELECT{distinct} project_id, job_id, end_time,
    {PRINCIPAL} AS principal,
    IFNULL(statement_type, job_type) AS kind,
    {amount} AS amount
  FROM {from}
  WHERE {terms}
)",
        distinct = distinct(views),
        from = from(views).replace('\n', "\n  "),
        terms = all_of(terms, "  "),
    );
    let by_writer = |total: &str| {
        let each = if reading.quota.per == Per::User { "PARTITION BY principal" } else { "" };
        format!(
            "{jobs}
SELECT {total}({total}(amount)) OVER ({each}) AS figure,
  project_id, principal, kind, {total}(amount) AS used, MAX(job_id) AS sample_job
FROM jobs
GROUP BY project_id, principal, kind
ORDER BY figure DESC, used DESC
"
        )
    };
    Some(match count {
        Count::Total(..) | Count::Unfinished => by_writer("SUM"),
        Count::Largest(_) | Count::LongestRunning | Count::LongestWait => by_writer("MAX"),
        Count::Burst { .. } => {
            // DML uses up a table's updates, but is never refused for them.
            let is_refusable = if conditions.contains(&DML) {
                "TRUE".into()
            } else {
                format!("kind NOT IN\n      {DML_KINDS}")
            };
            format!(
                "{jobs},
spans AS (
  SELECT *, COUNT(*) OVER ten_seconds AS figure,
    COUNTIF({is_refusable})
      OVER ten_seconds AS refusable
  FROM jobs
  WINDOW ten_seconds AS (
    ORDER BY UNIX_SECONDS(end_time) RANGE BETWEEN CURRENT ROW AND 9 FOLLOWING)
)
SELECT figure, end_time, project_id, principal, kind, job_id
FROM spans
WHERE refusable > 0
ORDER BY figure DESC, end_time
LIMIT 100
"
            )
        }
    })
}

/// The subject's jobs of the last day that failed for the reasons for which it was refused.
pub fn failed(reading: &Reading, views: &[&ViewRead]) -> String {
    let until = views.iter().map(|view| view.until).max().unwrap_or_default();
    let reasons = reading.errors.keys().map(|reason| quoted(reason)).join(", ");
    let terms = ended_since(floor(until - DAY - 1, COARSE_BUCKET), until).into_iter().chain(subject(reading));
    format!(
        "SELECT{} end_time, project_id, job_id, user_email, error_result.message
FROM {}
WHERE {}
ORDER BY end_time DESC
LIMIT 100
",
        distinct(views),
        from(views),
        all_of(terms.chain([format!("error_result.reason IN ({reasons})")]), ""),
    )
}

fn distinct(views: &[&ViewRead]) -> &'static str {
    if views.len() > 1 && views.iter().any(|view| view.can_overlap()) { " DISTINCT" } else { "" }
}

fn from(views: &[&ViewRead]) -> String {
    if let [view] = views {
        return view.path("JOBS");
    }
    let columns = if views.iter().map(|view| view.source.scope).all_equal() { "*" } else { COLUMNS };
    let mut parts = views.iter().map(|view| format!("SELECT {columns} FROM {}", view.path("JOBS")));
    format!("(\n  {}\n)", parts.join("\n  UNION ALL\n  "))
}

fn ended_since(start: i64, until: i64) -> Vec<String> {
    finished(start - Job::LOOK_BACK, start, until)
}

fn finished(created_since: i64, ended_since: i64, until: i64) -> Vec<String> {
    vec![
        format!("creation_time >= {}", moment(created_since)),
        format!("end_time >= {}", moment(ended_since)),
        format!("end_time < {}", moment(until)),
    ]
}

/// It goes by times and not by `state`, so that it finds the same jobs after they have ended.
fn unfinished(job: &Job, as_of: i64, until: i64) -> Vec<String> {
    let (lifetime, until) = (job.lifetime(), moment(until));
    vec![
        format!("creation_time > {}", moment(as_of - lifetime)),
        format!("creation_time < {until}"),
        match job.state {
            State::Pending => format!("(state = 'PENDING' OR start_time >= {until})"),
            State::Running | State::Done => format!("state != 'PENDING' AND start_time < {until}"),
        },
        format!("(state != 'DONE' OR end_time >= {until})"),
        NOT_CONTINUOUS.into(),
    ]
}

fn subject(reading: &Reading) -> Vec<String> {
    let subject = &reading.subject;
    let owner = if subject.dataset.is_some() { "destination_table.project_id" } else { "project_id" };
    let parts = [
        (owner, Some(&subject.project)),
        ("destination_table.dataset_id", subject.dataset.as_ref()),
        ("SPLIT(destination_table.table_id, '$')[SAFE_OFFSET(0)]", subject.table.as_ref()),
        (PRINCIPAL, subject.user.as_ref().filter(|user| **user != *PEOPLE)),
    ];
    let named = parts.into_iter().filter_map(|(column, name)| Some(format!("{column} = {}", quoted(name?))));
    let is_unknown_table = reading.quota.per == Per::Table && subject.table.is_none();
    named.chain(is_unknown_table.then(|| "destination_table.table_id IS NULL".into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::quota::catalogue;

    #[test]
    fn every_rule_on_jobs_has_its_conditions_in_sql() {
        for quota in catalogue::all().filter(|quota| quota.job_rule().is_some()) {
            assert!(counted(quota).is_some(), "{}", quota.id);
        }
    }
}
