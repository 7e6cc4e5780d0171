//! The JOBS_TIMELINE view, which shows what happened between two polls of JOBS.

use super::jobs::JOBS;
use super::ledger::{Key, Ledger, Point, SLACK};
use super::range::PRESENT;
use super::replay::Replayed;
use super::{Cadence, Enabled, Kind, Poll, Settings, View, view};
use crate::google::Failure;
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
    read: |poll| Box::pin(async move { read(poll).await.into() }),
    ..JOBS
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TimelineKey {
    pub project: Name,
    /// It is `None` for the whole project, whose peaks are not the sums of its shares' peaks.
    pub share: Option<Share>,
}

/// One principal's statements of one type in one reservation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Share {
    pub reservation: Option<Name>,
    pub user: Option<Name>,
    /// It is `OTHER` for a job that is no query.
    pub statement: Name,
}

/// One minute: its mean for slots, and its highest second for the rest.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimelineSums {
    pub pending: f64,
    pub queued_interactive: f64,
    pub queued_batch: f64,
    pub on_demand_slots: f64,
    pub reserved_slots: f64,
    pub shuffle_ratio: f64,
}

/// Whether a reservation has stayed full is judged within this long.
const LEAST_HISTORY: i64 = 15 * MINUTE;

/// An address is nearly as wide as the other columns together. So a warm poll reads it only while
/// the readings have someone to name, and otherwise its shares have no principal.
async fn read(poll: Poll) -> Result<Ledger<TimelineKey>, Failure> {
    let mut template = TimelineKey::SQL.replace("{view}", &view::path(&poll, "JOBS_TIMELINE"));
    if poll.range.since > 0 && poll.range.until == PRESENT && poll.requests.projects.is_empty() {
        template = template.replace("user_email AS", "'' AS");
    }
    let query = view::query::<TimelineKey>(&poll, &template, view::Resolution::of_poll::<TimelineKey>(&poll));
    view::ledger(&poll, &query, |_, _, _| {}).await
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
            reserved_slots: row.amount("reserved_slot_ms")? / (1000 * MINUTE) as f64,
            shuffle_ratio: row.amount("peak_shuffle")?,
        };
        let point =
            Point::new(row.required(Row::time, "bucket")?, row.required(Row::time, "first_created")?, sums);
        let share = match row.flag("is_share")? {
            true => Some(Share {
                reservation: row.name("share_reservation")?,
                user: row.name("share_principal")?,
                statement: Name::new(row.text("share_statement")?.unwrap_or("OTHER")),
            }),
            false => None,
        };
        Ok((Self { project: row.required(Row::name, "owner")?, share }, point))
    }

    fn project(&self) -> &Name {
        &self.project
    }

    fn reservation(&self) -> Option<&Name> {
        self.share.as_ref()?.reservation.as_ref()
    }

    fn retention(_: &Settings, peak_window: i64) -> i64 {
        peak_window.max(LEAST_HISTORY) + SLACK
    }

    /// A minute leaves this ledger before its bucket would be widened, so no two are ever added.
    fn add(_: &mut TimelineSums, _: TimelineSums) {}
}
