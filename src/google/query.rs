//! Runs one query: submit, wait, page, and cancel if the caller gives up.

use std::collections::HashMap;
use std::sync::Arc;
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
use reqwest::Url;
use tokio::sync::Mutex;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::auth::Session;
use super::row::{Page, Reader, Row};
use super::transport::{backoff, read_body, url};
use super::{Failure, Google};
use crate::name::{Location, ProjectId};
use crate::{PROGRAM, human, time};

pub const LEAST_BILLED_BYTES: u64 = 10 << 20;
const MAX_ROWS: usize = 2_000_000;
const PAGE_ROWS: &str = "10000";
const EMPTY_PAGES: usize = 10;
const LONG_POLL: Duration = Duration::from_secs(10);
const POLL_PAUSE: Duration = Duration::from_millis(100);
const NEW_JOB_RETRIES: usize = 2;

pub enum Parameter {
    Integer(i64),
    Timestamp(i64),
}

pub struct Query<'a> {
    pub billing_project: &'a ProjectId,
    pub location: &'a Location,
    pub sql: String,
    pub parameters: Vec<(&'static str, Parameter)>,
    pub source_label: &'static str,
}

pub struct DryRun {
    /// An upper bound: a dry run does not allow for clustering.
    pub bytes: Option<u64>,
    pub user: Option<String>,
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
    /// Passes every row to `each`, adds to `billed` even if reading then fails, and returns when
    /// the query started. That is by Google's clock, which also dates the rows: ours may be wrong.
    pub async fn query(
        &self,
        query: &Query<'_>,
        billed: &AtomicU64,
        mut each: impl FnMut(Row<'_>) + Send,
    ) -> Result<i64, Failure> {
        let submitted = Timestamp::now().as_second();
        let reader = Mutex::new(Reader::new(&mut each));
        let (job, mut page) = (|| self.run(query, billed, &reader))
            .retry(backoff().with_max_times(NEW_JOB_RETRIES))
            .when(|trouble| matches!(trouble, Trouble::Job(failure) if failure.is_transient()))
            .await?;
        let statistics = job.statistics().await;
        let started = self.start_time(&statistics, submitted);
        let estimate = page.bytes_processed.unwrap_or(0).max(LEAST_BILLED_BYTES);
        billed.fetch_add(bytes_billed(&statistics).unwrap_or(estimate), Ordering::Relaxed);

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
            let url = job.results_url(&[("pageToken", &token)]);
            page = self.call(|session| read_page(session, &url, &reader)).await?;
        }
        let read = reader.into_inner().rows_read;
        if read != total {
            return Err(Failure::bad_response(format!("{read} rows arrived of {total}")));
        }
        Ok(started)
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

    pub async fn dry_run(&self, query: &Query<'_>) -> Result<DryRun, Failure> {
        let job = self.new_job(query).insert(query, true).await?;
        let bytes = job.statistics.and_then(|statistics| statistics.total_bytes_processed);
        Ok(DryRun { bytes: number(bytes.as_ref()), user: job.user_email })
    }

    fn new_job(&self, query: &Query<'_>) -> JobHandle {
        JobHandle {
            google: self.clone(),
            project: query.billing_project.clone(),
            location: query.location.clone(),
            id: format!("{PROGRAM}_{}_{}", query.source_label, uuid::Uuid::new_v4().simple()),
        }
    }

    async fn run(
        &self,
        query: &Query<'_>,
        billed: &AtomicU64,
        reader: &Mutex<Reader<'_>>,
    ) -> Result<(JobHandle, Page), Trouble> {
        let job = self.new_job(query);
        let mut guard = CancelOnDrop { job: Some(job.clone()), _pending: self.cancellations.token() };
        let outcome = async {
            job.insert(query, false).await?;
            let page = job.first_page(reader).await;
            // A job whose result cannot be read is billed all the same.
            if matches!(page, Err(Trouble::Request(_))) {
                billed.fetch_add(bytes_billed(&job.statistics().await).unwrap_or(0), Ordering::Relaxed);
            }
            page
        }
        .await;
        let may_be_running = matches!(&outcome, Err(Trouble::Request(failure))
            if failure.is_transient() || failure.status().is_none());
        if !may_be_running {
            guard.job = None;
        }
        Ok((job, outcome?))
    }
}

impl JobHandle {
    async fn insert(&self, query: &Query<'_>, dry_run: bool) -> Result<Job, Trouble> {
        let labels = [("tool", PROGRAM), ("source", query.source_label)];
        let job = &Job {
            job_reference: Some(JobReference {
                job_id: Some(self.id.clone()),
                location: Some(self.location.to_string()),
                project_id: Some(self.project.to_string()),
            }),
            configuration: Some(JobConfiguration {
                dry_run: Some(dry_run),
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
        let inserted = self.google.call(|session| async move {
            Ok(session.bigquery.job().insert(self.project.name(), job.clone()).await?)
        });
        match inserted.await {
            // An earlier attempt arrived although its reply did not.
            Err(failure) if failure.status() == Some(409) => Ok(Job::default()),
            Err(failure) => Err(failure.into()),
            Ok(job) => failure_of(&job).map_or(Ok(job), |failure| Err(Trouble::Job(failure))),
        }
    }

    /// Result pages bypass the BigQuery client, which would load a reply of any size.
    async fn first_page(&self, reader: &Mutex<Reader<'_>>) -> Result<Page, Trouble> {
        let wait = LONG_POLL.min(self.google.request_timeout / 2).as_millis().to_string();
        let url = self.results_url(&[("timeoutMs", &wait)]);
        let ask = || async {
            match self.google.attempt(|session| read_page(session, &url, reader)).await {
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

    fn results_url(&self, more: &[(&str, &str)]) -> Url {
        let path = ["bigquery", "v2", "projects", self.project.name(), "queries", &self.id];
        let always = [("location", &**self.location.name()), ("maxResults", PAGE_ROWS)];
        url(&self.google.endpoints.bigquery, &path, &[&always, more].concat())
    }

    async fn fetch(&self) -> Result<Job, Failure> {
        let send = |session: Arc<Session>| async move {
            let jobs = session.bigquery.job();
            Ok(jobs.get_job(self.project.name(), &self.id, Some(self.location.name())).await?)
        };
        let retried = (|| self.google.attempt(send)).retry(backoff().with_max_times(1));
        retried.when(Failure::is_transient).await
    }

    /// Empty if they cannot be fetched, which is no reason to lose a result.
    async fn statistics(&self) -> JobStatistics {
        self.fetch().await.ok().and_then(|job| job.statistics).unwrap_or_default()
    }

    /// Best effort: the job's own timeout is the backstop.
    async fn cancel(&self) {
        let cancelled = self.google.attempt(|session| async move {
            let jobs = session.bigquery.job();
            Ok(jobs.cancel_job(self.project.name(), &self.id, Some(self.location.name())).await?)
        });
        let accepted = cancelled.await.is_ok();
        tracing::debug!(job = self.id, accepted, "asked to cancel an abandoned job");
    }
}

async fn read_page(session: Arc<Session>, url: &Url, reader: &Mutex<Reader<'_>>) -> Result<Page, Failure> {
    let body = read_body(session, url).await?;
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
    let (kind, value) = match *parameter {
        Parameter::Integer(value) => ("INT64", value.to_string()),
        Parameter::Timestamp(at) => {
            ("TIMESTAMP", time::timestamp(at).strftime("%Y-%m-%d %H:%M:%S+00:00").to_string())
        }
    };
    QueryParameter {
        name: Some((*name).into()),
        parameter_type: Some(QueryParameterType { r#type: kind.into(), ..Default::default() }),
        parameter_value: Some(QueryParameterValue { value: Some(value), ..Default::default() }),
    }
}
