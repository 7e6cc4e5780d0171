//! Google's APIs: credentials, the query loop and the REST calls. Nothing here knows a quota.

mod auth;
pub mod cloud_quotas;
mod failure;
mod identity;
pub mod metadata;
pub mod monitoring;
pub mod query;
pub mod row;
mod transport;

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::time::Duration;

use reqwest::Url;
use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

pub use failure::Failure;

#[derive(Clone, Debug, PartialEq)]
pub struct Endpoints {
    pub bigquery: Url,
    pub cloud_quotas: Url,
    pub monitoring: Url,
}

#[derive(Clone)]
pub struct Google {
    endpoints: Arc<Endpoints>,
    auth: Arc<auth::Auth>,
    job_timeout: Duration,
    request_timeout: Duration,
    next_table_lookup: Arc<Mutex<Instant>>,
    /// Seconds by which Google's clock is ahead of ours, erring low.
    clock_lead: Arc<AtomicI64>,
    /// Cancellations of abandoned jobs, which the process waits for before it exits.
    cancellations: TaskTracker,
}

impl Google {
    /// Makes no request: credentials are looked for at the first call.
    pub fn new(endpoints: Endpoints, job_timeout: Duration, cancellations: TaskTracker) -> Self {
        let request_timeout = (job_timeout / 4).min(Duration::from_secs(30));
        Self {
            auth: Arc::new(auth::Auth::new(endpoints.bigquery.clone(), request_timeout)),
            endpoints: Arc::new(endpoints),
            job_timeout,
            request_timeout,
            next_table_lookup: Arc::new(Mutex::new(Instant::now())),
            clock_lead: Arc::default(),
            cancellations,
        }
    }
}
