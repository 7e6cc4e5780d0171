//! What the rest of the program needs to know about a kind of source.

use std::any::Any;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use futures_util::future::BoxFuture;

use super::ledger::AnyLedger;
use super::replay::Replay;
use super::{KINDS, Outcome, Poll, Settings, SourceId};
use crate::google::Failure;
use crate::google::rest::Api;
use crate::name::{Location, ProjectId};

pub struct Kind {
    /// Its key in `sources`, and the value of its `source` label.
    pub name: &'static str,
    pub enabled: Enabled,
    /// If a required source cannot be read, commands fail and an alert fires.
    pub is_required: bool,
    pub api: Api,
    /// The role that reading it needs.
    pub role: &'static str,
    pub instances: Instances,
    pub cadence: Cadence,
    /// The least that one read bills. It is 0 for a free API.
    pub least_billed_bytes: u64,
    /// False if no reading depends on it, so that a poll need not cause an evaluation.
    pub feeds_readings: bool,
    pub read: fn(Poll) -> BoxFuture<'static, Outcome>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Enabled {
    /// It has no key in `sources`.
    Always,
    ByDefault,
    /// It is on by default for a project, and off for a folder or an organization.
    ForProjects,
    OnRequest,
}

/// The sources of one target, with what each has read.
pub type Known<'a> = [(&'a SourceId, &'a dyn Data)];

/// A project, in one location or in all.
pub type Area = (ProjectId, Option<Location>);

/// How many sources of a kind one target has.
#[derive(Clone, Copy)]
pub enum Instances {
    /// One, with the target's project and scope.
    Target,
    /// One for each location that is watched.
    Locations,
    /// One, unless the target is a folder or an organization.
    ProjectTarget,
    /// One for the project that pays, and only while the exporter serves.
    BillingProject,
    /// One for each project, or project and location, that the function finds for the target.
    Found(fn(&ProjectId, &Known<'_>) -> Vec<Area>),
}

#[derive(Clone, Copy)]
pub enum Cadence {
    /// A view, which is read incrementally into a ledger, as often as its content and the budget say.
    View(View),
    /// Every `poll.interval`.
    Fast,
    /// Every five minutes by default.
    Regular,
    /// Every hour by default, and as a regular one while the readings ask for it.
    Slow,
    /// At the start, and then only when the readings ask for it.
    OnDemand,
}

/// An INFORMATION_SCHEMA view that is kept in a ledger.
#[derive(Clone, Copy)]
pub struct View {
    /// Whether `jobs.list` shows when the view has news, so that it can otherwise be read seldom.
    pub is_signalled: bool,
    /// Whether the budget slows it only after the other views.
    pub is_slowed_last: bool,
    /// How many seconds of creation time a whole read covers, or 0 if its reads cannot be split.
    pub splittable_reach: fn(&Settings) -> i64,
    /// Makes what steps through its past.
    pub replay: fn() -> Box<dyn Replay>,
}

impl Kind {
    pub fn view(&self) -> Option<View> {
        match self.cadence {
            Cadence::View(view) => Some(view),
            Cadence::Fast | Cadence::Regular | Cadence::Slow | Cadence::OnDemand => None,
        }
    }

    pub fn is_billed(&self) -> bool {
        self.least_billed_bytes > 0
    }

    fn position(&self) -> Option<usize> {
        KINDS.iter().position(|kind| *kind == self)
    }
}

/// Every kind is a static, so its address identifies it.
impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Kind {}

impl Ord for Kind {
    fn cmp(&self, other: &Self) -> Ordering {
        if self == other { Ordering::Equal } else { self.position().cmp(&other.position()) }
    }
}

impl PartialOrd for Kind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Kind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}

impl fmt::Debug for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// What a source has read. The rules that use it ask for its type with `get`.
pub trait Data: Any + Send + Sync {
    /// Merges the result of a later poll into this. False means that the later one replaces it.
    fn merge(&mut self, _later: &mut dyn Data) -> bool {
        false
    }

    /// A reason to call the source down although its poll went through.
    fn failure(&self) -> Option<Failure> {
        None
    }

    fn ledger(&self) -> Option<&dyn AnyLedger> {
        None
    }
}

impl dyn Data {
    pub fn get<T: Data>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }

    pub fn get_mut<T: Data>(&mut self) -> Option<&mut T> {
        (self as &mut dyn Any).downcast_mut()
    }
}
