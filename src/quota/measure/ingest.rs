//! Throughput, from the two ingestion views.

use std::collections::BTreeMap;

use super::{Measure, Measures, by_subject, highest};
use crate::quota::activity::{Activity, Part};
use crate::quota::catalogue;
use crate::quota::subject::Per;
use crate::source::SourceKind;
use crate::source::ingest::{IngestKey, IngestSums};
use crate::time::{MINUTE, floor};

const SUSTAINED_MINUTES: usize = 30;
/// Ordinary traffic wobbles by less than this.
const RISING_MARGIN: f64 = 1.05;

pub fn throughput<'a>(
    per: Per,
    kind: SourceKind,
    activity: &'a Activity<'a>,
    amount: fn(&IngestSums) -> f64,
) -> Measures<'a> {
    let subject_of = |part: &Part<'a, IngestKey>| {
        let IngestKey { project, table, code } = part.key;
        let counts = catalogue::refusing(kind, code).is_none() && (per != Per::Table || table.is_some());
        counts.then(|| per.narrow(project, part.origin.location, table.as_ref(), None))
    };
    by_subject(per, activity.ingest(kind), subject_of, move |parts| {
        // One source speaks for a project and location, so all parts have one origin.
        let Some(origin) = parts.first().map(|part| &part.origin) else {
            return Measure { sustained: Some(0.0), ..Measure::default() };
        };
        let this_minute = floor(origin.as_of, MINUTE);
        let sustained_since = this_minute - SUSTAINED_MINUTES as i64 * MINUTE;
        let mut minutes: BTreeMap<i64, f64> = BTreeMap::new();
        for point in parts.iter().flat_map(|part| part.since(sustained_since.min(origin.peak_minute))) {
            *minutes.entry(point.at).or_default() += amount(&point.sums);
        }
        let peak = highest(minutes.range(origin.peak_minute..).map(|(_, total)| *total));

        let mut complete: Vec<f64> =
            minutes.range(sustained_since..this_minute).map(|(_, total)| *total).collect();
        complete.resize(SUSTAINED_MINUTES, 0.0);
        complete.sort_by(f64::total_cmp);
        let median = complete[SUSTAINED_MINUTES / 2 - 1].midpoint(complete[SUSTAINED_MINUTES / 2]);
        Measure {
            sustained: Some(median / MINUTE as f64),
            rising: peak > median * RISING_MARGIN,
            ..Measure::of(peak / MINUTE as f64)
        }
    })
}
