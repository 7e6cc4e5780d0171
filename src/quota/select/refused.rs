//! Itemizes a subject's latest refusals, which a replay adds up into incidents.

use crate::quota::catalogue::entry::{Count, Period, Quota};
use crate::quota::judge::Verdict;
use crate::quota::measure::sum;
use crate::quota::reading::Refusal;
use crate::source::ingest::RequestOutcome;
use crate::source::ledger::DayStarts;
use crate::time::DAY;

/// The refusals of the last `span` seconds, the earliest first. The span must lie within the recent window.
pub fn latest(quota: &Quota, verdict: &Verdict<'_>, span: i64) -> Vec<Refusal> {
    let recent = verdict.refusals.as_ref().filter(|refusals| refusals.total().recent > 0.0);
    let Some(refusals) = recent else { return Vec::new() };
    let (mut found, mut uncounted) = (Vec::new(), refusals.total().recent);
    // A script that failed with its statement is not a second refusal, so scripts get what is left.
    for is_script in [false, true] {
        for job in refusals.jobs.iter().filter(|job| job.key.is_script() == is_script) {
            for point in job.recent() {
                let count = uncounted.min(point.sums.jobs.into());
                uncounted -= count;
                if count > 0.0 && point.at() >= job.coverage.as_of - span {
                    found.push(Refusal { at: point.at(), user: job.key.user.clone(), count, usage: None });
                }
            }
        }
    }
    let streams = verdict.measurement.streams.iter().filter(|_| quota.refusals_from.is_some());
    for stream in streams.filter(|stream| stream.key.outcome == RequestOutcome::Refused) {
        let points = stream.since(stream.coverage.as_of - span).iter();
        found.extend(points.map(|point| Refusal {
            at: point.at(),
            user: None,
            count: point.sums.requests,
            usage: None,
        }));
    }
    found.sort_by_key(|refusal| refusal.at);
    if let Some(first) = found.first_mut() {
        first.usage = total_before(quota, verdict, first.at);
    }
    found
}

/// What a day's total came to at an earlier time. Other kinds of usage cannot be worked out afterwards.
fn total_before(quota: &Quota, verdict: &Verdict<'_>, time: i64) -> Option<f64> {
    let (_, Count::Total(period, amount)) = quota.job_rule()? else { return None };
    verdict.measurement.usage?;
    let days = DayStarts::at(time);
    let (ended_since, created_since) = match period {
        Period::Rolling(window) => (days.rolling + DAY - window, 0),
        Period::PacificDay => (days.pacific, days.pacific),
    };
    let points = verdict.measurement.jobs.iter().flat_map(|job| job.since(ended_since));
    let counted = points.filter(|point| point.at() <= time && point.created() >= created_since);
    Some(sum(counted.map(|point| amount(&point.sums))))
}
