//! Runs one query: submit, wait, page, and cancel if the caller gives up.
//!
//! Jobs are described with gcp-bigquery-client's types but sent over our own transport, because
//! that client cannot limit the size of a reply, and Google refuses its `jobs.cancel` with 411.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use backon::Retryable;
use gcp_bigquery_client::model::job::Job;
use gcp_bigquery_client::model::job_configuration::JobConfiguration;
use gcp_bigquery_client::model::job_configuration_query::JobConfigurationQuery;
use gcp_bigquery_client::model::job_reference::JobReference;
use gcp_bigquery_client::model::job_statistics::JobStatistics;
use gcp_bigquery_client::model::query_parameter::QueryParameter;
use gcp_bigquery_client::model::query_parameter_type::QueryParameterType;
use gcp_bigquery_client::model::query_parameter_value::QueryParameterValue;
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::Mutex;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::rest::{Request, parse_json};
use super::row::{Page, Reader, Row};
use super::transport::backoff;
use super::{Failure, Google};
use crate::name::{Location, Name, ProjectId};
use crate::{PROGRAM, human, time};

pub const LEAST_BILLED_BYTES: u64 = 10 << 20;
pub const MAX_ROWS: usize = 2_000_000;
const PAGE_ROWS: usize = 10_000;
const EMPTY_PAGES: usize = 10;
const LONG_POLL: Duration = Duration::from_secs(10);
const POLL_PAUSE: Duration = Duration::from_millis(100);
const NEW_JOB_RETRIES: usize = 2;

#[derive(Clone, Debug)]
pub enum Parameter {
    Integer(i64),
    Timestamp(i64),
    Strings(Vec<String>),
}

pub struct Query {
    /// The name of the source that asks, which becomes a label of the job.
    pub source: &'static str,
    /// The project whose view is read.
    pub project: ProjectId,
    pub location: Location,
    pub billing_project: ProjectId,
    pub sql: String,
    pub parameters: Vec<(&'static str, Parameter)>,
    /// The job's id is this, followed by a random part.
    pub job_id_prefix: String,
    pub is_dry_run: bool,
}

/// What a query says beside its rows.
#[derive(Clone, Default)]
pub struct Answer {
    /// When the query started. That is by Google's clock, which also dates the rows.
    pub started: i64,
    /// The account that BigQuery took the caller for.
    pub user: Option<Name>,
    /// A dry run's upper bound on the bytes, which does not allow for clustering.
    pub estimate: Option<u64>,
}

/// What a poll used up. It is shared, so that it outlives a poll that fails or is dropped.
#[derive(Default)]
pub struct Meter {
    pub billed_bytes: AtomicU64,
    /// Jobs that Google accepted and whose bill is not known, such as one cancelled at the deadline.
    pub unpriced_jobs: AtomicU64,
    pub skipped_rows: AtomicU64,
}

impl Meter {
    pub fn open_job(&self) {
        self.unpriced_jobs.fetch_add(1, Ordering::Relaxed);
    }

    pub fn close_job(&self, billed_bytes: u64) {
        self.unpriced_jobs.fetch_sub(1, Ordering::Relaxed);
        self.billed_bytes.fetch_add(billed_bytes, Ordering::Relaxed);
    }
}

/// A request failed, or the job itself did. Only a failed job may be submitted again: any other
/// could still run and be billed.
enum Trouble {
    Request(Failure),
    Job(Failure),
}

impl From<Failure> for Trouble {
    fn from(failure: Failure) -> Self {
        Self::Request(failure)
    }
}

impl From<Trouble> for Failure {
    fn from(trouble: Trouble) -> Self {
        let (Trouble::Request(failure) | Trouble::Job(failure)) = trouble;
        failure
    }
}

#[derive(Clone)]
struct JobHandle {
    google: Google,
    project: ProjectId,
    location: Location,
    id: String,
}

/// Cancels a job whose future is dropped, at a deadline or at shutdown.
struct CancelOnDrop {
    job: Option<JobHandle>,
    /// Makes shutdown wait until an aborted poll has been dropped.
    _pending: TaskTrackerToken,
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some(job) = self.job.take() {
            job.google.cancellations.clone().spawn(async move { job.cancel().await });
        }
    }
}

impl Google {
    pub(super) async fn run_query(
        &self,
        query: &Query,
        meter: &Meter,
        each: &mut (dyn FnMut(Row<'_>) + Send),
    ) -> Result<Answer, Failure> {
        let submitted = Timestamp::now().as_second();
        let reader = Mutex::new(Reader::new(each));
        let (job, mut page) = (|| self.run_job(query, meter, &reader))
            .retry(backoff().with_max_times(NEW_JOB_RETRIES))
            .when(|trouble| matches!(trouble, Trouble::Job(failure) if failure.is_transient()))
            .await?;
        // Statistics that cannot be fetched are no reason to lose a result.
        let Job { statistics, user_email, .. } = job.fetch().await.unwrap_or_default();
        let statistics = statistics.unwrap_or_default();
        let started = self.start_time(&statistics, submitted);
        let estimate = page.bytes_processed.unwrap_or(0).max(LEAST_BILLED_BYTES);
        meter.close_job(bytes_billed(&statistics).unwrap_or(estimate));

        let total = page.total_rows;
        if total > MAX_ROWS {
            let [total, most] = [total, MAX_ROWS].map(|rows| human::count(rows as f64));
            return Err(Failure::own(Failure::TOO_LARGE, format!("{total} rows; at most {most} are read")));
        }
        // Pages that go on without rows, or past the total, end in the error below.
        for pages in 0usize.. {
            let read = reader.lock().await.rows_read;
            let Some(token) = page.next.filter(|_| read <= total && pages <= read + EMPTY_PAGES) else {
                break;
            };
            page =
                self.send(&job.results().with("pageToken", token), |body| read_page(body, &reader)).await?;
        }
        let read = reader.into_inner().rows_read;
        if read != total {
            return Err(Failure::bad_response(format!("{read} rows arrived of {total}")));
        }
        Ok(Answer { started, user: user_email.map(Name::from), estimate: None })
    }

    /// A job whose statistics could not be fetched is dated by how the clocks last differed.
    fn start_time(&self, statistics: &JobStatistics, submitted: i64) -> i64 {
        let milliseconds =
            number::<i64>(statistics.start_time.as_ref().or(statistics.creation_time.as_ref()));
        match milliseconds.and_then(|at| Timestamp::from_millisecond(at).ok()) {
            Some(started) => {
                self.clock_lead.store(started.as_second() - Timestamp::now().as_second(), Ordering::Relaxed);
                started.as_second()
            }
            None => submitted + self.clock_lead.load(Ordering::Relaxed),
        }
    }

    pub(super) async fn dry_run(&self, query: &Query) -> Result<Answer, Failure> {
        let job = self.new_job(query).insert(query).await?;
        let estimate =
            number(job.statistics.and_then(|statistics| statistics.total_bytes_processed).as_ref());
        Ok(Answer { started: Timestamp::now().as_second(), user: job.user_email.map(Name::from), estimate })
    }

    fn new_job(&self, query: &Query) -> JobHandle {
        JobHandle {
            google: self.clone(),
            project: query.billing_project.clone(),
            location: query.location.clone(),
            id: format!("{}{}", query.job_id_prefix, uuid::Uuid::new_v4().simple()),
        }
    }

    async fn run_job(
        &self,
        query: &Query,
        meter: &Meter,
        reader: &Mutex<Reader<'_>>,
    ) -> Result<(JobHandle, Page), Trouble> {
        let job = self.new_job(query);
        let mut guard = CancelOnDrop { job: Some(job.clone()), _pending: self.cancellations.token() };
        let may_be_running = |trouble: &Trouble| matches!(trouble, Trouble::Request(failure) if failure.is_transient() || failure.status().is_none());
        let outcome = async {
            job.insert(query).await?;
            meter.open_job();
            let page = job.first_page(reader).await;
            match &page {
                Ok(_) => {}
                Err(Trouble::Job(_)) => meter.close_job(0),
                // A job whose result cannot be read is billed all the same.
                Err(trouble) => {
                    let billed = job.fetch().await.ok().and_then(|job| bytes_billed(&job.statistics?));
                    billed
                        .or((!may_be_running(trouble)).then_some(0))
                        .inspect(|bytes| meter.close_job(*bytes));
                }
            }
            page
        }
        .await;
        if !outcome.as_ref().is_err_and(may_be_running) {
            guard.job = None;
        }
        Ok((job, outcome?))
    }
}

impl JobHandle {
    fn request(&self, path: &[&str]) -> Request {
        Request::bigquery(&[&[&**self.project.name()], path].concat()).with("location", &self.location)
    }

    fn results(&self) -> Request {
        self.request(&["queries", &self.id]).with("maxResults", PAGE_ROWS)
    }

    async fn insert(&self, query: &Query) -> Result<Job, Trouble> {
        let labels = [("tool", PROGRAM), ("source", query.source)];
        let job = Job {
            job_reference: Some(JobReference {
                job_id: Some(self.id.clone()),
                location: Some(self.location.to_string()),
                project_id: Some(self.project.to_string()),
            }),
            configuration: Some(JobConfiguration {
                dry_run: Some(query.is_dry_run),
                job_timeout_ms: Some(self.google.job_timeout.as_millis().to_string()),
                labels: Some(HashMap::from(labels.map(|(key, value)| (key.into(), value.into())))),
                query: Some(JobConfigurationQuery {
                    query: query.sql.clone(),
                    use_legacy_sql: Some(false),
                    parameter_mode: Some("NAMED".into()),
                    query_parameters: Some(query.parameters.iter().map(named).collect()),
                    ..Default::default()
                }),
                ..Default::default()
            }),
            ..Default::default()
        };
        let request = Request::bigquery(&[self.project.name(), "jobs"]).posting(json!(job));
        match self.google.send(&request, |body| async move { parse_json::<Job>(&body) }).await {
            // An earlier attempt arrived although its reply did not.
            Err(failure) if failure.status() == Some(409) => Ok(Job::default()),
            Err(failure) => Err(failure.into()),
            Ok(job) => failure_of(&job).map_or(Ok(job), |failure| Err(Trouble::Job(failure))),
        }
    }

    async fn first_page(&self, reader: &Mutex<Reader<'_>>) -> Result<Page, Trouble> {
        let wait = LONG_POLL.min(self.google.request_timeout / 2);
        let request = self.results().with("timeoutMs", wait.as_millis());
        let ask = || async {
            match async { read_page(self.google.send_once(&request).await?, reader).await }.await {
                Ok(page) if page.job_complete.is_some() => Ok(page),
                Ok(_) => Err(Failure::bad_response("the reply is not a query result").into()),
                // A failed job and a failed request look alike here; the job's status tells them apart.
                Err(failure) if failure.is_transient() && failure.status().is_some() => {
                    let failed = self.fetch().await.ok().as_ref().and_then(failure_of);
                    Err(failed.map_or(Trouble::Request(failure), Trouble::Job))
                }
                Err(failure) => Err(failure.into()),
            }
        };
        loop {
            let page = ask
                .retry(backoff())
                .when(|trouble| matches!(trouble, Trouble::Request(failure) if failure.is_transient()))
                .await?;
            if page.job_complete == Some(true) {
                return Ok(page);
            }
            tokio::time::sleep(POLL_PAUSE).await;
        }
    }

    async fn fetch(&self) -> Result<Job, Failure> {
        let request = self.request(&["jobs", &self.id]);
        let once = || async { parse_json(&self.google.send_once(&request).await?) };
        once.retry(backoff().with_max_times(1)).when(Failure::is_transient).await
    }

    /// This is best effort: the job's own timeout is the backstop.
    async fn cancel(&self) {
        // Google's front end refuses a POST that has no Content-Length, so an empty object is sent.
        let request = self.request(&["jobs", &self.id, "cancel"]).posting(json!({}));
        let accepted = self.google.send_once(&request).await.is_ok();
        tracing::debug!(job = self.id, accepted, "asked to cancel an abandoned job");
    }
}

async fn read_page(body: Vec<u8>, reader: &Mutex<Reader<'_>>) -> Result<Page, Failure> {
    reader.lock().await.read(&body)
}

fn bytes_billed(statistics: &JobStatistics) -> Option<u64> {
    number(statistics.query.as_ref()?.total_bytes_billed.as_ref())
}

fn failure_of(job: &Job) -> Option<Failure> {
    let error = job.status.as_ref()?.error_result.as_ref()?;
    let message = error.message.as_deref().unwrap_or_default();
    Some(Failure::refusal(None, error.reason.as_deref(), message))
}

fn number<T: std::str::FromStr>(text: Option<&String>) -> Option<T> {
    text?.parse().ok()
}

fn named((name, parameter): &(&'static str, Parameter)) -> QueryParameter {
    let of_type = |name: &str| QueryParameterType { r#type: name.into(), ..Default::default() };
    let scalar = |text: String| QueryParameterValue { value: Some(text), ..Default::default() };
    let (kind, value) = match parameter {
        Parameter::Integer(value) => (of_type("INT64"), scalar(value.to_string())),
        Parameter::Timestamp(at) => (
            of_type("TIMESTAMP"),
            scalar(time::timestamp(*at).strftime("%Y-%m-%d %H:%M:%S+00:00").to_string()),
        ),
        Parameter::Strings(items) => (
            QueryParameterType { array_type: Some(of_type("STRING").into()), ..of_type("ARRAY") },
            QueryParameterValue {
                array_values: Some(items.iter().cloned().map(scalar).collect()),
                ..Default::default()
            },
        ),
    };
    QueryParameter { name: Some((*name).into()), parameter_type: Some(kind), parameter_value: Some(value) }
}
