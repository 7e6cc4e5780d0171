//! Gathers usage, limits and refusals into readings. People's names are removed here, on the way in.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::activity::Activity;
use super::failures::{Refusal, Windowed};
use super::measure::{self, History, Measure};
use super::policy::{Level, Limit, LimitSource, Policy, Principals};
use super::reading::{Fullness, Reading};
use super::select::Omitted;
use super::subject::{Per, Subject};
use crate::name::Name;
use crate::quota::catalogue::entry::{Class, DefaultLimit, Quota};
use crate::source::SourceId;

const CONSUMERS: usize = 3;
/// Past this ratio, a rising quota is worth the faster interval.
pub const WATCH_CLOSELY: f64 = 0.5;

pub struct Sheet<'a> {
    policy: &'a Policy,
    activity: &'a Activity<'a>,
    pub readings: HashMap<(&'static str, Subject), Reading>,
    pub omitted: Omitted,
    pub urgent: HashSet<&'a SourceId>,
}

/// A subject's usage, before it is known to be worth a reading.
struct Candidate<'a> {
    subject: Subject,
    measure: Measure<'a>,
    limit: Option<Limit>,
    fullness: Fullness,
    level: Level,
}

/// The fullest subjects of one quota in one project and location, so far.
#[derive(Default)]
struct Shortlist<'a> {
    fullest: Vec<Candidate<'a>>,
    /// Nothing less full than this can join them.
    bar: Option<Fullness>,
    left_out: usize,
}

impl Candidate<'_> {
    /// Names settle a tie, so that replicas agree.
    fn outranks(&self, other: &Self) -> bool {
        (self.measure.usage, &other.subject) > (other.measure.usage, &self.subject)
    }

    fn fullest_first(&self, other: &Self) -> Ordering {
        self.fullness.fullest_first(other.fullness).then_with(|| self.subject.cmp(&other.subject))
    }
}

impl<'a> Sheet<'a> {
    pub fn new(policy: &'a Policy, activity: &'a Activity<'a>) -> Self {
        Self {
            policy,
            activity,
            readings: HashMap::default(),
            omitted: Omitted::new(),
            urgent: HashSet::default(),
        }
    }

    fn published(&self, subject: Subject) -> Subject {
        Subject { user: subject.user.as_ref().map(|user| self.policy.principal(user)), ..subject }
    }

    fn reading(&mut self, quota: &'static Quota, subject: Subject) -> &mut Reading {
        self.readings.entry((quota.id, subject.clone())).or_insert_with(|| Reading::new(quota, subject))
    }

    /// Refusals of one call add up. Between calls the higher count stays, because the exporter's
    /// own refused jobs also appear in JOBS once it can read again.
    pub fn add_errors(&mut self, refusals: Vec<Refusal<'a>>) {
        let mut totals: HashMap<(&str, Subject, Name), (&'static Quota, Windowed)> = HashMap::default();
        for Refusal { quota, subject, reason, count, source } in refusals {
            if count.recent > 0.0 && quota.class != Class::PerJob {
                self.urgent.extend(source);
            }
            let key = (quota.id, self.published(subject), reason);
            totals.entry(key).or_insert((quota, Windowed::default())).1 += count;
        }
        for ((_, subject, reason), (quota, count)) in totals {
            let known = self.reading(quota, subject).errors.entry(reason).or_default();
            *known = Windowed { recent: known.recent.max(count.recent), day: known.day.max(count.day) };
        }
    }

    /// Keeps each place's `series.top` fullest subjects, those past a threshold, and those whose
    /// errors have been added.
    pub fn add_usage(&mut self, quota: &'static Quota) {
        let activity = self.activity;
        // The highest usage stays: of several rules, and of the people who share one subject.
        let can_repeat = quota.rules.len() > 1 || quota.per != Per::Table;
        let mut highest: HashMap<Subject, Candidate<'a>> = HashMap::default();
        let mut places: HashMap<Subject, Shortlist<'a>> = HashMap::default();
        for (subject, measure) in quota.rules.iter().flat_map(|&rule| measure::measure(quota, rule, activity))
        {
            let Some(candidate) = self.candidate(quota, subject, measure) else { continue };
            if !can_repeat {
                self.shortlist(quota, candidate, &mut places);
                continue;
            }
            let published = self.published(candidate.subject.clone());
            if highest.get(&published).is_none_or(|known| candidate.outranks(known)) {
                highest.insert(published, candidate);
            }
        }
        for (subject, candidate) in highest {
            self.shortlist(quota, Candidate { subject, ..candidate }, &mut places);
        }
        for (place, mut list) in places {
            self.trim(quota, &mut list);
            list.fullest.iter().for_each(|candidate| self.keep(quota, candidate));
            self.omitted.extend((list.left_out > 0).then_some(((quota.id, place), list.left_out)));
        }
    }

    fn candidate(&mut self, quota: &Quota, subject: Subject, measure: Measure<'a>) -> Option<Candidate<'a>> {
        let published = self.activity.published.get(&subject.project);
        let known = published.and_then(Option::as_deref).unwrap_or_default();
        let mut limit = self.policy.limit(quota, &subject, known);
        if limit.is_none_or(|limit| limit.source != LimitSource::Config) {
            if matches!(quota.default, DefaultLimit::OnlyIfConfigured) {
                return None;
            }
            if matches!(published, Some(None)) && !quota.published.is_empty() {
                limit = None;
            }
        }
        let (fullness, thresholds) =
            (Fullness::new(Some(measure.usage), limit), self.policy.thresholds(quota));
        if thresholds.exist() && fullness.ratio > Some(WATCH_CLOSELY) && measure.is_rising() {
            self.urgent.extend(&measure.sources);
        }
        let level = thresholds.level(fullness.ratio);
        Some(Candidate { subject, measure, limit, fullness, level })
    }

    fn shortlist(
        &mut self,
        quota: &'static Quota,
        candidate: Candidate<'a>,
        places: &mut HashMap<Subject, Shortlist<'a>>,
    ) {
        let place = candidate.subject.place();
        // A project's own series, such as DML on unknown tables, takes no table's place.
        if place == candidate.subject {
            return self.keep(quota, &candidate);
        }
        let list = places.entry(place).or_default();
        match list.bar {
            Some(bar) if candidate.fullness.fullest_first(bar).is_gt() => {
                self.pass_over(quota, candidate, list)
            }
            _ => list.fullest.push(candidate),
        }
        if list.fullest.len() / 2 >= self.policy.top {
            self.trim(quota, list);
        }
    }

    fn trim(&mut self, quota: &'static Quota, list: &mut Shortlist<'a>) {
        if self.policy.top < list.fullest.len() {
            let (_, first_out, _) =
                list.fullest.select_nth_unstable_by(self.policy.top, Candidate::fullest_first);
            list.bar = Some(first_out.fullness);
            for candidate in list.fullest.split_off(self.policy.top) {
                self.pass_over(quota, candidate, list);
            }
        }
    }

    /// For a subject that is not among the fullest.
    fn pass_over(&mut self, quota: &'static Quota, candidate: Candidate<'a>, list: &mut Shortlist<'a>) {
        if candidate.level > Level::Normal
            || self.readings.contains_key(&(quota.id, candidate.subject.clone()))
        {
            self.keep(quota, &candidate);
        } else {
            list.left_out += 1;
        }
    }

    fn keep(&mut self, quota: &'static Quota, candidate: &Candidate<'_>) {
        let Candidate { subject, measure, limit, level, .. } = candidate;
        let history = measure.history.as_ref();
        let consumers = history.map(|history| self.consumers(quota, history)).unwrap_or_default();
        let reading = self.reading(quota, subject.clone());
        (reading.usage, reading.sustained) = (Some(measure.usage), measure.sustained);
        (reading.limit, reading.level, reading.consumers) = (*limit, *level, consumers);
        let forecast = history.zip(reading.limit_value());
        reading.time_to_limit =
            forecast.and_then(|(history, limit)| history.time_to_limit(measure.usage, limit));
    }

    fn consumers(&self, quota: &Quota, history: &History<'_>) -> Vec<(Name, f64)> {
        if quota.per == Per::User || self.policy.principals == Principals::None {
            return Vec::new();
        }
        let mut shares: BTreeMap<Name, f64> = BTreeMap::new();
        for (user, used) in history.by_user() {
            *shares.entry(self.policy.principal(user)).or_default() += used;
        }
        let mut consumers: Vec<(Name, f64)> = shares.into_iter().collect();
        consumers.sort_by(|a, b| b.1.total_cmp(&a.1));
        consumers.truncate(CONSUMERS);
        consumers
    }
}
