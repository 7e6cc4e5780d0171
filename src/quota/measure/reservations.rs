//! A reservation's slots, from JOBS_TIMELINE, and its queue, from JOBS.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::jobs::{LASTING_WAIT, value};
use super::timeline::{Minutes, by_minute, writers};
use super::{Emit, Measurement};
use crate::name::{Name, Scope};
use crate::quota::activity::{Activity, Covered, CoveredJob, Reservation};
use crate::quota::catalogue::entry::Count;
use crate::quota::subject::Subject;
use crate::source::jobs::JOBS;
use crate::source::timeline::{JOBS_TIMELINE, TimelineKey};
use crate::source::{Kind, SourceId};
use crate::time::{MINUTE, floor};

/// A level lasts if it was reached in seven of the last ten minutes. That allows for rows that are
/// late, and for the dips between the stages of a large query.
const MINUTES: usize = 10;
const DIPS: usize = 3;
/// The slots of several targets are added up as of the one that was read first, within this long.
const MOST_SKEW: i64 = 5 * MINUTE;

/// What is known of a reservation beside its reading, which it has only where the timeline is read.
#[derive(Clone)]
pub struct Load {
    pub subject: Subject,
    pub owner: Option<Name>,
    /// The widest target that sees it. Only an organization is sure to see all of its jobs.
    pub scope: Scope,
    /// It is `None` while JOBS cannot be read.
    pub queue: Option<Queue>,
    /// The slots of each project in the peak minute, the most first.
    pub projects: Vec<(Name, f64)>,
}

#[derive(Clone, Copy)]
pub struct Queue {
    pub pending_jobs: f64,
    /// In seconds.
    pub longest_wait: f64,
}

struct Slots<'a> {
    shares: Vec<&'a Covered<'a, TimelineKey>>,
    minutes: Minutes,
    sources: Vec<&'a SourceId>,
}

/// The live views of one kind whose targets have jobs in the reservation.
fn views<'a>(
    kind: &'static Kind,
    reservation: &Reservation<'a>,
    activity: &Activity<'a>,
) -> Vec<&'a SourceId> {
    let inputs = reservation.seen_by.iter().filter_map(|view| activity.inputs.get(&view.beside(kind)));
    inputs.filter(|input| input.is_live).map(|input| input.id).unique().collect()
}

fn slots<'a>(reservation: &Reservation<'a>, activity: &'a Activity<'a>) -> Option<Slots<'a>> {
    let sources = views(&JOBS_TIMELINE, reservation, activity);
    let is_its_own =
        |share: &&Covered<'a, TimelineKey>| share.coverage.is_live && reservation.runs(share.key);
    let shares = activity.timeline.entries.iter().filter(is_its_own).collect_vec();
    let minutes = by_minute(&shares, |minute| minute.reserved_slots);
    (!sources.is_empty()).then_some(Slots { shares, minutes, sources })
}

fn pending<'a>(
    reservation: &Reservation<'a>,
    activity: &'a Activity<'a>,
) -> impl Iterator<Item = &'a CoveredJob<'a>> + Clone {
    activity.unfinished().filter(|job| job.key.is_pending() && reservation.runs(job.key))
}

fn widest(sources: &[&SourceId]) -> Scope {
    sources.iter().map(|source| source.scope).max().unwrap_or_default()
}

impl Slots<'_> {
    fn lasting(&self) -> f64 {
        let times = self.shares.iter().map(|share| share.coverage.as_of);
        let Some((first, last)) = times.minmax().into_option() else { return 0.0 };
        let end = floor(first.max(last - MOST_SKEW), MINUTE);
        let levels = (1..=MINUTES as i64).map(|ago| self.minutes.at(end - ago * MINUTE));
        levels.sorted_by(f64::total_cmp).nth(DIPS).unwrap_or(0.0)
    }
}

/// Any large query fills a reservation, so its slots are lasting only while queries wait for them.
pub fn usage<'a>(activity: &'a Activity<'a>, emit: Emit<'a, '_>) {
    for reservation in &activity.reservations {
        let Some(slots) = slots(reservation, activity) else { continue };
        let wait = value(Count::LongestWait, pending(reservation, activity).filter(|job| job.key.is_query()));
        let (peak_at, peak) = slots.minutes.peak;
        emit(Measurement {
            lasting: if wait >= LASTING_WAIT as f64 { slots.lasting() } else { 0.0 },
            writers: writers(&slots.shares, peak_at, |minute| minute.reserved_slots),
            is_share: widest(&slots.sources) != Scope::Organization,
            sources: slots
                .sources
                .into_iter()
                .chain(reservation.capacity_source.map(|input| input.id))
                .collect(),
            ..Measurement::of(reservation.subject(), peak)
        });
    }
}

pub fn loads<'a>(activity: &'a Activity<'a>) -> Vec<Load> {
    let loads = activity.reservations.iter().filter_map(|reservation| {
        let (slots, jobs) = (slots(reservation, activity), views(&JOBS, reservation, activity));
        let queue = (!jobs.is_empty()).then(|| Queue {
            pending_jobs: value(Count::Unfinished, pending(reservation, activity)),
            longest_wait: value(Count::LongestWait, pending(reservation, activity)),
        });
        let mut projects: BTreeMap<Name, f64> = BTreeMap::new();
        if let Some(slots) = &slots {
            for writer in writers(&slots.shares, slots.minutes.peak.0, |minute| minute.reserved_slots) {
                *projects.entry(writer.job_project).or_default() += writer.usage;
            }
        }
        (queue.is_some() || slots.is_some()).then(|| Load {
            subject: reservation.subject().to_owned(),
            owner: None,
            scope: widest(slots.as_ref().map_or(&jobs, |slots| &slots.sources)),
            queue,
            projects: projects.into_iter().sorted_by(|a, b| b.1.total_cmp(&a.1)).collect(),
        })
    });
    loads.collect()
}
