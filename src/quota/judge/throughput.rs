//! Tells spikes of ingestion, which a retry mends, from a quota that is too small.

use super::Verdict;
use crate::quota::catalogue::entry::{Quota, Rule};
use crate::quota::measure::ingest::{self, Stream};
use crate::quota::measure::sum;
use crate::quota::reading::IngestAdvice;
use crate::source::ingest::RequestOutcome;
use crate::source::ledger::COARSE_BUCKET;
use crate::time::{MINUTE, floor};

/// Refusals keep happening if they came in this many of the last fifteen minutes.
const MINUTES_WITH_REFUSALS: usize = 10;
const LEAST_REFUSED_REQUESTS: f64 = 50.0;
const LEAST_REFUSED_SHARE: f64 = 0.05;
/// More quota is needed after this long above the warning threshold within a day.
const LONG_ABOVE_WARNING: i64 = 30 * MINUTE;

pub fn keeps_being_refused(streams: &[&Stream<'_>]) -> bool {
    let Some(end) = streams.first().map(|stream| floor(stream.coverage.as_of, MINUTE)) else { return false };
    let requests = |test: fn(RequestOutcome) -> bool| {
        ingest::sums(streams, test, |sums| sums.requests, end - 15 * MINUTE..end, MINUTE)
    };
    let refused = requests(|outcome| outcome == RequestOutcome::Refused);
    let minutes = refused.iter().filter(|requests| **requests > 0.0).count();
    let (refused, all) = (sum(refused), sum(requests(|_| true)));
    minutes >= MINUTES_WITH_REFUSALS
        && refused >= LEAST_REFUSED_REQUESTS
        && refused > all * LEAST_REFUSED_SHARE
}

/// Google says to look at the last 24 hours, and to ask for more if traffic stays above 80% or a
/// request gets QUOTA_EXCEEDED. Other refusals come from spikes.
pub fn advice(quota: &Quota, verdict: &Verdict<'_>) -> Option<IngestAdvice> {
    let [Rule::Throughput(_, amount)] = quota.rules else { return None };
    let streams = &verdict.measurement.streams;
    let warning = verdict.limit.and_then(|limit| limit.value).zip(verdict.thresholds.warning);
    let stayed_high = warning.map(|(limit, share)| limit * share).is_some_and(|level| {
        let could_have =
            sum(streams.iter().map(|stream| amount(&stream.totals()))) >= level * LONG_ABOVE_WARNING as f64;
        let steps = || {
            ingest::last_day(streams, *amount, COARSE_BUCKET)
                .iter()
                .filter(|(_, rate)| *rate >= level)
                .count()
        };
        verdict.measurement.lasting >= level
            || could_have && steps() as i64 * COARSE_BUCKET >= LONG_ABOVE_WARNING
    });
    match &verdict.refusals {
        _ if stayed_high => Some(IngestAdvice::MoreQuota),
        Some(refusals) if refusals.by_reason.keys().any(|code| &**code == "QUOTA_EXCEEDED") => {
            Some(IngestAdvice::MoreQuota)
        }
        Some(_) => Some(IngestAdvice::RetrySpikes),
        None => None,
    }
}
