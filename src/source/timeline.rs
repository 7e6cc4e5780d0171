//! The JOBS_TIMELINE view, which shows what happened between two polls of JOBS.

use super::ledger::{Key, Labeller, Point};
use crate::google::row::{BadCell, Row};
use crate::name::Name;
use crate::time::MINUTE;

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

    fn decode(row: &Row<'_>, _: Labeller) -> Result<(Self, Point<TimelineSums>), BadCell> {
        let point = Point {
            at: row.required(Row::time, "bucket")?,
            created: row.required(Row::time, "first_created")?,
            sums: TimelineSums {
                pending: row.amount("peak_pending")?,
                queued_interactive: row.amount("peak_interactive")?,
                queued_batch: row.amount("peak_batch")?,
                on_demand_slots: row.amount("on_demand_slot_ms")? / (1000 * MINUTE) as f64,
                shuffle_ratio: row.amount("peak_shuffle")?,
            },
        };
        Ok((Self { project: row.required(Row::name, "owner")? }, point))
    }

    fn project(&self) -> &Name {
        &self.project
    }

    fn history(&self, peak: i64) -> i64 {
        Self::detail_span(peak)
    }
}
