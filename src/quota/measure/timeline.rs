//! The peaks that JOBS_TIMELINE shows.

use super::{Emit, Measurement, by_subject, highest};
use crate::quota::activity::Activity;
use crate::quota::subject::Per;
use crate::source::timeline::TimelineSums;
use crate::time::{MINUTE, floor};

/// A level is lasting if each of this many complete minutes reached it.
const LASTING_MINUTES: i64 = 5;

pub fn peaks<'a>(per: Per, amount: fn(&TimelineSums) -> f64, activity: &'a Activity<'a>, emit: Emit<'a, '_>) {
    let entries = activity.timeline.entries.iter();
    let entries =
        entries.map(|entry| (per.subject(&entry.key.project, entry.coverage.location, None, None), entry));
    for (subject, entries) in by_subject(per, &activity.timeline, entries, false) {
        let minutes = entries.iter().flat_map(|entry| entry.since(entry.coverage.first_peak_minute));
        let peak = highest(minutes.map(|minute| amount(&minute.sums)));
        let lasting = entries.iter().filter_map(|entry| {
            let end = floor(entry.coverage.as_of, MINUTE);
            let last = entry.since(end - LASTING_MINUTES * MINUTE).iter().filter(|minute| minute.at() < end);
            let lowest = last.clone().map(|minute| amount(&minute.sums)).reduce(f64::min);
            lowest.filter(|_| last.count() as i64 == LASTING_MINUTES)
        });
        let source = entries.first().map(|entry| entry.coverage.source);
        emit(Measurement { lasting: highest(lasting), source, ..Measurement::of(subject, peak) });
    }
}
