//! The incidents of the demo's last month. Times are seconds from the story's height.

use super::limits::{DailyLimit, dml_queue};
use super::story::{AIRFLOW, ANALYST, ANALYTICS, BACKEND_ERROR, ETL, LOADER, QUOTA_OF_A_USER, REPORTS};
use super::story::{flow, merge};
use super::world::{Jobs, World};
use crate::human::GIB;
use crate::time::{DAY, HOUR, MINUTE, pacific_midnight};

const PARTITION_MODIFICATIONS: DailyLimit = DailyLimit {
    limit: 11_000.0,
    amount: |jobs, at| (jobs.partitions)(at),
    refusal: (
        "quotaExceeded",
        "Quota exceeded: Your table exceeded quota for Number of partition modifications to an \
         ingestion-time partitioned table.",
    ),
};
const BYTES_OF_A_USER: DailyLimit = DailyLimit {
    limit: QUOTA_OF_A_USER,
    amount: |jobs, at| (jobs.bytes)(at),
    refusal: (
        "quotaExceeded",
        "Custom quota exceeded: Your usage exceeded the custom quota for QueryUsagePerUserPerDay, which \
         is set by your administrator.",
    ),
};

pub fn add_incidents(world: &mut World, height: i64) {
    // A backfill rewrites five days of hourly partitions with each job, until it is refused.
    let start = -23 * DAY - 7 * HOUR;
    let logs = |user| Jobs::new(ETL, user, "LOAD").to("raw.access_logs");
    let backfill = logs(LOADER).named("airflow:logs_backfill.load_range").partitions(|_| 120.0);
    let logs = vec![
        logs(AIRFLOW).named("airflow:access_logs.load").partitions(|_| 2.0),
        backfill.during(start..start + 4 * HOUR).every(2 * MINUTE),
    ];
    world.jobs.extend(PARTITION_MODIFICATIONS.apply(logs, start..start + DAY));

    // The analyst spends a day's quota in a morning. That quota follows the day in Los Angeles.
    let start = pacific_midnight(height - 17 * DAY) + 9 * HOUR - height;
    let scans = Jobs::new(ANALYTICS, ANALYST, "SELECT").bytes(128.0 * GIB).every(4 * MINUTE);
    let span = start..start + 200 * MINUTE;
    world.jobs.extend(BYTES_OF_A_USER.apply(vec![scans.during(span.clone())], span));

    // A retry loop pages, and is stopped before anything is refused.
    let start = -11 * DAY - 3 * HOUR;
    let retries = Jobs::new(ETL, AIRFLOW, "LOAD").to("raw.payments").named("airflow:refunds.load");
    let bad_file = ("invalid", "Error while reading data");
    world.jobs.push(retries.during(start..start + 224 * MINUTE).every(10).failing(bad_file));

    // Google has twelve bad minutes.
    let span = -8 * DAY + 5 * HOUR..-8 * DAY + 5 * HOUR + 12 * MINUTE;
    let reports = Jobs::new(ANALYTICS, REPORTS, "SELECT").during(span.clone());
    world.jobs.push(reports.every(MINUTE).count(9).failing(BACKEND_ERROR));
    let failing = move |at| if span.contains(&at) { 400.0 } else { 0.0 };
    world.flows.push(flow("write_api", "app.telemetry", "UNAVAILABLE", failing));

    // Three MERGE statements a minute overflow a table's queue.
    let start = -4 * DAY - 9 * HOUR;
    let arrivals = (start..start + 25 * MINUTE).step_by(20);
    world.jobs.extend(dml_queue(&merge("marts.returns").named("dbt:model.shop.returns"), arrivals));
}
