//! The demo's day. Times are seconds from its height, when the demo starts.
//!
//! A loader has been retrying for three hours and is about to spend its table's modifications.
//! Streaming sits at 85%. MERGE statements queue on one table, another is updated too fast, and
//! an analyst is eating into a custom query quota.

use std::ops::Range;

use crate::human::GIB;
use crate::time::{DAY, HOUR, MINUTE};

pub const ETL: &str = "demo-etl";
pub const ANALYTICS: &str = "demo-analytics";
pub const EVENTS: &str = "demo-events";
pub const REGION: &str = "europe-west3";

const LOADER: &str = "loader@demo-etl.iam.gserviceaccount.com";
const AIRFLOW: &str = "airflow@demo-etl.iam.gserviceaccount.com";
const DBT: &str = "dbt@demo-analytics.iam.gserviceaccount.com";
const REPORTS: &str = "reports@demo-analytics.iam.gserviceaccount.com";
const ANALYST: &str = "analyst@example.com";

/// A story told every day would be a steady load to a 24-hour window.
pub const CYCLE: i64 = 2 * DAY;
const ALWAYS: Range<i64> = -CYCLE / 2..CYCLE / 2;
const LOADER_REFUSED: Range<i64> = 38 * MINUTE..2 * HOUR;

/// Jobs of one kind that end at a steady beat.
pub struct Beat {
    pub project: &'static str,
    pub location: &'static str,
    pub user: &'static str,
    /// A job type, or a query's statement type.
    pub kind: &'static str,
    /// `dataset.table`. A `#` becomes a new number each time.
    pub table: Option<&'static str>,
    pub during: Range<i64>,
    pub every: i64,
    pub jobs: f64,
    pub bytes: f64,
    pub partitions: f64,
    /// Reason and message.
    pub error: Option<(&'static str, &'static str)>,
}

const LOAD: Beat = Beat {
    project: ETL,
    location: "US",
    user: AIRFLOW,
    kind: "LOAD",
    table: None,
    during: ALWAYS,
    every: HOUR,
    jobs: 1.0,
    bytes: 0.0,
    partitions: 1.0,
    error: None,
};
const QUERY: Beat = Beat { project: ANALYTICS, user: DBT, kind: "SELECT", ..LOAD };
const ORDERS: Beat = Beat { user: LOADER, table: Some("raw.orders"), every: MINUTE, ..LOAD };
const CUSTOMERS: Beat = Beat { kind: "MERGE", table: Some("marts.customers"), bytes: GIB / 4.0, ..QUERY };
const INVENTORY: Beat = Beat { table: Some("raw.inventory"), every: 5 * MINUTE, ..LOAD };

pub static BEATS: &[Beat] = &[
    Beat { user: AIRFLOW, every: 5 * MINUTE, ..ORDERS },
    Beat { during: -3 * HOUR..-HOUR, jobs: 6.0, ..ORDERS },
    Beat { during: -HOUR..LOADER_REFUSED.start, every: 12, ..ORDERS },
    Beat {
        during: LOADER_REFUSED,
        jobs: 5.0,
        error: Some((
            "quotaExceeded",
            "Quota exceeded: Your table exceeded quota for imports or query appends per table.",
        )),
        ..ORDERS
    },
    Beat { jobs: 3.0, ..INVENTORY },
    Beat {
        during: -2 * HOUR..3 * HOUR,
        error: Some((
            "rateLimitExceeded",
            "Exceeded rate limits: too many table update operations for this table.",
        )),
        ..INVENTORY
    },
    Beat { table: Some("raw.payments"), every: 5 * MINUTE, jobs: 2.0, ..LOAD },
    Beat {
        table: Some("raw.payments"),
        every: 48 * MINUTE,
        error: Some(("invalid", "Error while reading data")),
        ..LOAD
    },
    Beat { table: Some("raw.access_logs"), every: 5 * MINUTE, jobs: 7.0, partitions: 2.0, ..LOAD },
    Beat { table: Some("staging.batch_#"), every: 45 * MINUTE, ..LOAD },
    Beat { kind: "COPY", table: Some("backup.payments"), every: 2 * HOUR, ..LOAD },
    Beat { kind: "EXTRACT", every: 30 * MINUTE, bytes: 310.0 * GIB, ..LOAD },
    Beat { location: REGION, table: Some("raw_eu.invoices"), every: 10 * MINUTE, jobs: 2.0, ..LOAD },
    Beat { table: Some("marts.sessions"), partitions: 820.0, bytes: 40.0 * GIB, ..QUERY },
    Beat { kind: "CREATE_TABLE_AS_SELECT", table: Some("marts.features"), bytes: 12.0 * GIB, ..QUERY },
    Beat { every: 2 * MINUTE, jobs: 4.0, ..CUSTOMERS },
    Beat {
        during: -50 * MINUTE..-25 * MINUTE,
        every: 2 * MINUTE,
        bytes: 0.0,
        error: Some(("resourcesExceeded", "Too many DML statements outstanding against table, limit is 20")),
        ..CUSTOMERS
    },
    Beat { kind: "SCRIPT", every: 20 * MINUTE, bytes: 17.0 * GIB, ..QUERY },
    Beat { kind: "CREATE_MODEL", every: 3 * HOUR, jobs: 12.0, bytes: GIB, ..QUERY },
    Beat { user: REPORTS, every: 5 * MINUTE, jobs: 90.0, bytes: GIB / 8.0, ..QUERY },
    Beat { user: REPORTS, every: 25 * MINUTE, error: Some(("backendError", "Backend error")), ..QUERY },
    Beat { user: ANALYST, during: -2 * HOUR..HOUR, every: 10 * MINUTE, bytes: 110.0 * GIB, ..QUERY },
    Beat { user: ANALYST, every: 14 * MINUTE, error: Some(("invalidQuery", "Syntax error")), ..QUERY },
    Beat {
        user: ANALYST,
        during: -4 * HOUR..-3 * HOUR,
        every: 20 * MINUTE,
        error: Some(("resourcesExceeded", "The query could not be executed in the allotted memory.")),
        ..QUERY
    },
];

/// Unfinished jobs: what they are, whether they are running, how many, and for how long.
pub fn unfinished(time: i64) -> [(Beat, bool, f64, i64); 6] {
    let queue = 3.0 + 14.0 * swell(time, 2 * HOUR) + 3.0 * swell(time + 38 * MINUTE, 14 * MINUTE);
    [
        (CUSTOMERS, false, queue.round().min(20.0), 4 * MINUTE),
        (CUSTOMERS, true, 2.0, MINUTE),
        (Beat { kind: "INSERT", table: Some("marts.audit"), ..QUERY }, false, 6.0, MINUTE),
        (Beat { user: REPORTS, ..QUERY }, false, (90.0 + 40.0 * ripple(time)).round(), MINUTE),
        (Beat { kind: "SCRIPT", ..QUERY }, true, 14.0, 10 * MINUTE),
        (QUERY, true, 1.0, (time + HOUR).rem_euclid(3 * HOUR)),
    ]
}

/// Requests into one table. The rate is in megabytes a second.
pub struct Flow {
    pub write_api: bool,
    pub table: &'static str,
    pub code: &'static str,
    pub rate: fn(i64) -> f64,
}

pub static FLOWS: &[Flow] = &[
    Flow {
        write_api: false,
        table: "web.clicks",
        code: "OK",
        rate: |time| 310.0 + 330.0 * swell(time, 5 * HOUR) + 12.0 * ripple(time),
    },
    Flow {
        write_api: false,
        table: "web.page_views",
        code: "OK",
        rate: |time| 210.0 + 6.0 * ripple(time + 400),
    },
    Flow {
        write_api: false,
        table: "web.clicks",
        code: "RATE_LIMIT_EXCEEDED",
        rate: |time| if time.abs() < HOUR { 9.0 * ripple(time).max(0.0) } else { 0.0 },
    },
    Flow {
        write_api: false,
        table: "web.page_views",
        code: "INVALID_VALUE",
        rate: |time| ripple(time).max(0.0) / 4.0,
    },
    Flow {
        write_api: true,
        table: "app.telemetry",
        code: "OK",
        rate: |time| 900.0 + 250.0 * swell(time + 2 * HOUR, 8 * HOUR) + 60.0 * ripple(time + 900),
    },
    Flow {
        write_api: true,
        table: "app.telemetry",
        code: "ALREADY_EXISTS",
        rate: |time| ripple(time + 200).max(0.0),
    },
];

/// One at the story's height, falling away to nothing over about `width`.
pub fn swell(time: i64, width: i64) -> f64 {
    (-(time as f64 / width as f64).powi(4) * 2.0).exp()
}

/// Between -1 and 1, with no obvious period.
pub fn ripple(time: i64) -> f64 {
    let minutes = time as f64 / MINUTE as f64;
    0.6 * (minutes / 3.1).sin() + 0.4 * (minutes / 11.7).cos()
}
