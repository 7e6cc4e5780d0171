//! From activity to readings. Everything here is a pure function of rows, limits and time, so a
//! restart loses nothing and replicas agree.

pub mod activity;
pub mod catalogue;
pub mod classify;
pub mod entry;
pub mod failures;
mod forecast;
mod job;
mod measure;
pub mod policy;
pub mod reading;
pub mod reasons;
mod select;
pub mod subject;
mod traffic;

use std::collections::{BTreeMap, HashSet};

use self::activity::{Activity, Observed};
use self::entry::{Class, DefaultLimit, Quota};
use self::failures::{JobCounts, Refusal, Windowed};
use self::measure::Measure;
use self::policy::{LimitSource, Policy, Principals};
use self::reading::Reading;
use self::subject::{Per, Subject};
use crate::name::Name;
use crate::source::SourceId;

const CONSUMERS: usize = 3;
/// Past this ratio, a rising quota is worth the faster interval.
const WATCH_CLOSELY: f64 = 0.5;

pub struct Readings {
    /// Sorted by quota and subject.
    pub quotas: Vec<Reading>,
    pub omitted: select::Omitted,
    pub failed_jobs: JobCounts,
    pub finished_jobs: JobCounts,
    pub traffic: traffic::Traffic,
    /// The sources that should be polled at the faster interval.
    pub urgent: HashSet<SourceId>,
}

pub fn evaluate(sources: &[Observed<'_>], policy: &Policy) -> Readings {
    let activity = Activity::new(sources, policy.peak);
    let mut sheet = Sheet { policy, readings: BTreeMap::new(), urgent: HashSet::new() };
    for quota in catalogue::all() {
        for &rule in quota.rules {
            for (subject, measure) in measure::measure(quota, rule, &activity) {
                sheet.add_usage(quota, subject, measure, &activity);
            }
        }
    }
    let (failed_jobs, mut refusals) = failures::failed_jobs(&activity);
    refusals.extend(failures::refused_requests(&activity));
    sheet.add_errors(refusals);
    sheet.add_errors(failures::refused_polls(sources));

    let selection = select::select(sheet.readings.into_values().collect(), policy);
    Readings {
        quotas: selection.kept,
        omitted: selection.omitted,
        failed_jobs,
        finished_jobs: failures::finished_jobs(&activity),
        traffic: traffic::traffic(&activity, policy.top, selection.room),
        urgent: sheet.urgent.into_iter().cloned().collect(),
    }
}

/// Readings as they are gathered. People's names are removed here, on the way in.
struct Sheet<'a> {
    policy: &'a Policy,
    readings: BTreeMap<(&'static str, Subject), Reading>,
    urgent: HashSet<&'a SourceId>,
}

impl<'a> Sheet<'a> {
    fn published(&self, subject: Subject) -> Subject {
        Subject { user: subject.user.as_ref().map(|user| self.policy.principal(user)), ..subject }
    }

    fn reading(&mut self, quota: &'static Quota, subject: Subject) -> &mut Reading {
        self.readings.entry((quota.id, subject.clone())).or_insert_with(|| Reading::new(quota, subject))
    }

    /// The highest usage stays: of several rules, and of the people who share one subject.
    fn add_usage(
        &mut self,
        quota: &'static Quota,
        subject: Subject,
        measure: Measure<'a>,
        activity: &Activity<'_>,
    ) {
        let published = activity.published.get(&subject.project);
        let known = published.and_then(Option::as_deref).unwrap_or_default();
        let mut limit = self.policy.limit(quota, &subject, known);
        if limit.is_none_or(|limit| limit.source != LimitSource::Config) {
            if matches!(quota.default, DefaultLimit::OnlyIfConfigured) {
                return;
            }
            if matches!(published, Some(None)) && !quota.published.is_empty() {
                limit = None;
            }
        }
        let mut new = Reading {
            usage: Some(measure.usage),
            limit,
            sustained: measure.sustained,
            consumers: self.consumers(quota, &measure),
            ..Reading::new(quota, self.published(subject))
        };
        let thresholds = self.policy.thresholds(quota);
        new.level = thresholds.level(new.ratio());
        let forecast = measure.trend.zip(new.limit_value());
        new.time_to_limit = forecast.and_then(|(trend, limit)| trend.time_to_limit(measure.usage, limit));
        if measure.rising && thresholds.exist() && new.ratio() > Some(WATCH_CLOSELY) {
            self.urgent.extend(measure.sources);
        }
        let reading = self.reading(quota, new.subject.clone());
        if new.usage > reading.usage {
            *reading = new;
        }
    }

    fn consumers(&self, quota: &Quota, measure: &Measure<'_>) -> Vec<(Name, f64)> {
        if quota.per == Per::User || self.policy.principals == Principals::None {
            return Vec::new();
        }
        let mut shares: BTreeMap<Name, f64> = BTreeMap::new();
        for (user, used) in &measure.by_user {
            *shares.entry(self.policy.principal(user)).or_default() += used;
        }
        let mut consumers: Vec<(Name, f64)> = shares.into_iter().collect();
        consumers.sort_by(|a, b| b.1.total_cmp(&a.1));
        consumers.truncate(CONSUMERS);
        consumers
    }

    /// Refusals of one call add up. Between calls the higher count stays, because the exporter's
    /// own refused jobs also appear in JOBS once it can read again.
    fn add_errors(&mut self, refusals: Vec<Refusal<'a>>) {
        let mut totals: BTreeMap<(&str, Subject, Name), (&'static Quota, Windowed)> = BTreeMap::new();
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
}
