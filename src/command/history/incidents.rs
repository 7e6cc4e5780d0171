//! Joins the pages and the refusals of each subject into incidents.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::peaks::{Estimate, Key, Peaks};
use crate::name::Name;
use crate::quota::catalogue::entry::{Class, Quota};
use crate::quota::reading::{Cause, Reading, Status};
use crate::quota::subject::Subject;
use crate::time::{DAY, HOUR};

/// An incident is over once its subject has had neither a page nor a refusal for this long.
pub const QUIET: i64 = HOUR;
/// A chart goes on for this long after the start of its incident, at most.
const CHARTED: i64 = 2 * DAY;

pub struct Incident {
    pub quota: &'static Quota,
    pub subject: Subject,
    pub worst: Status,
    /// The first and the last step at which its status was one that pages.
    pub paged: Option<(i64, i64)>,
    /// Who was named when it began.
    pub cause: Option<Cause>,
    pub refused: Option<Refused>,
    pub peak: Option<Estimate>,
    /// How many times it came back. Only what never paged is merged in that way.
    pub occasions: usize,
    /// Whether it had not been quiet for long enough to be over when the replay ended.
    pub is_open: bool,
    pub chart: Vec<(i64, f64)>,
    last_active: i64,
}

pub struct Refused {
    pub first: i64,
    pub last: i64,
    pub count: f64,
    /// Ingestion requests have no principal.
    pub by_user: BTreeMap<Name, f64>,
    /// A day's total as it stood at the first refusal, or any other usage at the step after that.
    pub estimate: Option<Estimate>,
}

impl Incident {
    pub fn start(&self) -> i64 {
        let starts = self.paged.map(|(first, _)| first).into_iter();
        starts.chain(self.refused.as_ref().map(|refused| refused.first)).min().unwrap_or(self.last_active)
    }

    /// The seconds from the page to the first refusal, if the page came first.
    pub fn lead(&self) -> Option<i64> {
        Some(self.refused.as_ref()?.first - self.paged?.0).filter(|lead| *lead >= 0)
    }

    fn add_refusals(&mut self, time: i64, reading: &Reading) {
        // A size is today's, and a limit on one job says nothing about the job that it refused.
        let is_comparable = !matches!(self.quota.class, Class::Size | Class::PerJob);
        for refusal in &reading.latest_refusals {
            let refused = self.refused.get_or_insert_with(|| Refused {
                first: refusal.at,
                last: refusal.at,
                count: 0.0,
                by_user: BTreeMap::new(),
                estimate: Estimate::new(refusal.at, refusal.usage, reading)
                    .or(Estimate::new(time, reading.usage, reading))
                    .filter(|_| is_comparable),
            });
            (refused.last, refused.count) = (refusal.at, refused.count + refusal.count);
            if let Some(user) = &refusal.user {
                *refused.by_user.entry(user.clone()).or_default() += refusal.count;
            }
        }
    }

    fn absorb(&mut self, later: Self) {
        (self.occasions, self.is_open) = (self.occasions + 1, later.is_open);
        self.worst = self.worst.max(later.worst);
        self.peak = Estimate::higher(self.peak, later.peak);
        if let Some((refused, later)) = self.refused.as_mut().zip(later.refused) {
            (refused.last, refused.count) = (later.last, refused.count + later.count);
            later
                .by_user
                .into_iter()
                .for_each(|(user, count)| *refused.by_user.entry(user).or_default() += count);
        }
    }
}

#[derive(Default)]
pub struct Incidents {
    open: HashMap<Key, Incident>,
    paged: Vec<Incident>,
    /// A rate limit can refuse something every hour for months, so each subject has one of these.
    throttled: HashMap<Key, Incident>,
}

impl Incidents {
    pub fn observe(&mut self, time: i64, readings: &[Reading], peaks: &Peaks) {
        for reading in readings {
            // A size is judged by today's table facts, so only its refusals are events of the past.
            let pages = reading.status.pages()
                && (reading.quota.class != Class::Size || reading.status == Status::Exhausted);
            let is_refused = !reading.latest_refusals.is_empty();
            if !is_refused && !pages {
                continue;
            }
            let key = (reading.quota.id, reading.subject.clone());
            let incident = self.open.entry(key).or_insert_with(|| Incident {
                quota: reading.quota,
                subject: reading.subject.clone(),
                worst: Status::Throttled,
                paged: None,
                cause: reading.cause.clone(),
                refused: None,
                peak: None,
                occasions: 1,
                is_open: false,
                chart: Vec::new(),
                last_active: time,
            });
            incident.last_active = time;
            incident.add_refusals(time, reading);
            if reading.quota.class != Class::Size {
                incident.peak = Estimate::higher(incident.peak, Estimate::new(time, reading.usage, reading));
            }
            if pages {
                incident.paged.get_or_insert((time, time)).1 = time;
                incident.worst = incident.worst.max(reading.status);
            }
        }
        for (key, incident) in self.open.iter_mut().filter(|(_, incident)| incident.paged.is_some()) {
            let known = incident.chart.last().map_or(i64::MIN, |(at, _)| *at);
            if time - incident.start() <= CHARTED {
                incident.chart.extend(peaks.usage_after(key, known));
            }
        }
        let over: Vec<_> = self.open.extract_if(|_, incident| time - incident.last_active >= QUIET).collect();
        over.into_iter().for_each(|(key, incident)| self.close(key, incident));
    }

    fn close(&mut self, key: Key, incident: Incident) {
        match self.throttled.get_mut(&key) {
            _ if incident.paged.is_some() => self.paged.push(incident),
            Some(earlier) => earlier.absorb(incident),
            None => drop(self.throttled.insert(key, incident)),
        }
    }

    /// They come in order of time.
    pub fn finish(mut self) -> Vec<Incident> {
        for (key, incident) in std::mem::take(&mut self.open) {
            self.close(key, Incident { is_open: true, ..incident });
        }
        let mut all: Vec<_> = self.paged.into_iter().chain(self.throttled.into_values()).collect();
        all.sort_by(|a, b| (a.start(), a.quota.id, &a.subject).cmp(&(b.start(), b.quota.id, &b.subject)));
        all
    }
}
