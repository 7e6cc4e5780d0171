//! The JOBS_TIMELINE view, which shows what happened between two polls of JOBS.

use super::jobs::JOBS;
use super::ledger::{Key, Point, SLACK};
use super::replay::Replayed;
use super::{Cadence, Enabled, Kind, Settings, View, view};
use crate::google::row::{BadCell, Row};
use crate::name::Name;
use crate::time::{DAY, MINUTE};

pub static JOBS_TIMELINE: Kind = Kind {
    name: "jobs_timeline",
    // It has a row for every second of every job, which is costly beyond one project.
    enabled: Enabled::ForProjects,
    cadence: Cadence::View(View {
        is_signalled: true,
        is_slowed_last: false,
        splittable_reach: view::splittable_reach::<TimelineKey>,
        replay: || Replayed::<TimelineKey>::boxed("JOBS_TIMELINE"),
    }),
    read: |poll| view::read::<TimelineKey>(poll, "JOBS_TIMELINE"),
    ..JOBS
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TimelineKey {
    pub project: Name,
}

/// One minute: its mean for slots, and its highest second for the rest.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimelineSums {
    pub pending: f64,
    pub queued_interactive: f64,
    pub queued_batch: f64,
    pub on_demand_slots: f64,
    pub shuffle_ratio: f64,
}

impl Key for TimelineKey {
    type Sums = TimelineSums;
    type Totals = ();

    const SQL: &str = include_str!("timeline.sql");
    const LOOK_BACK: i64 = DAY;
    const IS_ADDITIVE: bool = false;

    fn decode(row: &Row<'_>, _: &Settings) -> Result<(Self, Point<TimelineSums>), BadCell> {
        let sums = TimelineSums {
            pending: row.amount("peak_pending")?,
            queued_interactive: row.amount("peak_interactive")?,
            queued_batch: row.amount("peak_batch")?,
            on_demand_slots: row.amount("on_demand_slot_ms")? / (1000 * MINUTE) as f64,
            shuffle_ratio: row.amount("peak_shuffle")?,
        };
        let point =
            Point::new(row.required(Row::time, "bucket")?, row.required(Row::time, "first_created")?, sums);
        Ok((Self { project: row.required(Row::name, "owner")? }, point))
    }

    fn project(&self) -> &Name {
        &self.project
    }

    fn retention(_: &Settings, peak_window: i64) -> i64 {
        peak_window + SLACK
    }

    /// A minute leaves this ledger before its bucket would be widened, so no two are ever added.
    fn add(_: &mut TimelineSums, _: TimelineSums) {}
}
