//! The shape of a catalogue entry.

use crate::human;
use crate::job::Job;
use crate::quota::subject::{Per, SubjectRef};
use crate::source::Kind;
use crate::source::ingest::IngestSums;
use crate::source::jobs::JobSums;
use crate::source::tables::{Partitioning, TableFacts};
use crate::source::timeline::TimelineSums;
use crate::time::{DAY, HOUR};

pub struct Quota {
    pub id: &'static str,
    pub title: &'static str,
    pub class: Class,
    pub unit: Unit,
    pub per: Per,
    /// The kinds of table that it applies to, if it is counted for each table.
    pub tables: TableKinds,
    pub default: DefaultLimit,
    /// Its ids or metrics in the Cloud Quotas API.
    pub published: &'static [(&'static str, Where)],
    /// Turns that API's unit into ours.
    pub published_scale: f64,
    /// Usage is the highest that any rule gives. Without one, only errors are counted.
    pub rules: &'static [Rule],
    /// Whether its rule for jobs passes only CREATE, ALTER and DROP statements, so that it need read no others.
    pub counts_definitions: bool,
    pub accuracy: Accuracy,
    pub raise: Raise,
    /// Phrases found anywhere in an error whose reason only Google can give. See [`crate::quota::errors::classify`].
    pub says: &'static [&'static str],
    /// Phrases that open an error of any reason.
    pub begins: &'static [&'static str],
    /// The ingestion view whose refused requests are put down to it.
    pub refusals_from: Option<&'static Kind>,
    /// The audit log that shows the calls that it counts or refuses, which leave no job.
    pub logged_in: Option<&'static Kind>,
    pub counts: &'static str,
    pub remedy: &'static [&'static str],
    pub diagnosis: Diagnosis,
    /// The path of its page below the root of Google's BigQuery documentation.
    pub page: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Daily,
    Queue,
    Throughput,
    Rate,
    Size,
    PerJob,
    Soft,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// A number of the things that it names.
    Count(&'static str),
    Bytes,
    BytesPerSecond,
    BytesPerMinute,
    Seconds,
    Ratio,
}

#[derive(Clone, Copy)]
pub enum DefaultLimit {
    /// Unlimited, or not published.
    None,
    Fixed(f64),
    ByLocation {
        multi_region: f64,
        region: f64,
    },
    ByMethod {
        usual: f64,
        except: &'static [(&'static str, f64)],
    },
    /// The quota is not measured unless the configuration gives it a limit.
    OnlyIfConfigured,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Where {
    Anywhere,
    Us,
    Eu,
    Regions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accuracy {
    Exact,
    Estimate,
    LowerBound,
    ErrorsOnly,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Raise {
    Yes,
    No,
    /// Google files it under fixed limits, but says nothing of this one.
    Unlikely,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Diagnosis {
    Sql(&'static str),
    AuditLog(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    /// By when jobs ended.
    Rolling(i64),
    /// By when jobs were created.
    PacificDay,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableKinds {
    All,
    Partitioned,
    Only(Partitioning),
}

pub type JobTest = fn(&Job) -> bool;
pub type Amount = fn(&JobSums) -> f64;

/// Where a quota's usage comes from.
#[derive(Clone, Copy)]
pub enum Rule {
    /// The jobs in JOBS that pass a test, counted in some way.
    Jobs(JobTest, Count),
    /// The highest minute of JOBS_TIMELINE.
    TimelinePeak(fn(&TimelineSums) -> f64),
    /// The same for all the projects of an organization together.
    OrganizationPeak(fn(&TimelineSums) -> f64),
    /// The highest minute of JOBS_TIMELINE for each reservation, over all the projects that use it.
    ReservationSlots,
    /// The peak minute's mean, from this ingestion view.
    Throughput(&'static Kind, fn(&IngestSums) -> f64),
    /// A fact about each table that was written in the last day.
    Size(fn(&TableFacts) -> Option<f64>),
    /// The partitions of each such table, with how fast they grow.
    Partitions,
    /// A metric of Cloud Monitoring.
    Monitored(ApiUsage),
}

#[derive(Clone, Copy)]
pub enum Count {
    /// The sum over a period.
    Total(Period, Amount),
    /// The highest figure of one job in a day.
    Largest(Amount),
    /// The most jobs in ten seconds, among the spans that hold a job that can be refused.
    Burst { refusable: JobTest },
    /// How many jobs there are now.
    Unfinished,
    /// The seconds since the oldest job started.
    LongestRunning,
    /// The seconds since the oldest job was created.
    LongestWait,
}

#[derive(Clone, Copy)]
pub enum ApiUsage {
    Connections(Connections),
    /// The peak sum of a quota metric over this many seconds.
    QuotaRate(&'static str, i64),
    /// Each user's requests a second to each method of BigQuery's own API.
    Requests,
    /// Each user's calls a minute to these methods together.
    CallsOf(&'static [&'static str]),
}

#[derive(Clone, Copy)]
pub enum Connections {
    Read,
    Write,
}

impl Connections {
    pub fn quota_metric(self) -> &'static str {
        match self {
            Self::Read => "bigquerystorage.googleapis.com/read/max_concurrent_connections",
            Self::Write => "bigquerystorage.googleapis.com/write/max_active_streams",
        }
    }
}

impl Quota {
    pub fn is_measured(&self) -> bool {
        !self.rules.is_empty()
    }

    /// Its first rule, if that reads JOBS.
    pub fn job_rule(&self) -> Option<(JobTest, Count)> {
        if let Some(Rule::Jobs(test, count)) = self.rules.first() { Some((*test, *count)) } else { None }
    }

    pub fn url(&self) -> String {
        format!("https://cloud.google.com/bigquery/{}", self.page)
    }

    /// A short token, for a label and for the reference.
    pub fn window(&self) -> String {
        match self.rules.first() {
            None => "none".into(),
            Some(Rule::Jobs(_, Count::Total(Period::PacificDay, _))) => "pacific_day".into(),
            Some(Rule::Jobs(_, Count::Total(Period::Rolling(span), _))) => format!("{}h", span / HOUR),
            Some(Rule::Jobs(_, Count::Largest(_))) => format!("{}h", DAY / HOUR),
            Some(Rule::Jobs(_, Count::Burst { .. })) => "10s".into(),
            Some(Rule::Monitored(ApiUsage::QuotaRate(_, span))) => human::span(*span as f64),
            Some(Rule::Throughput(..) | Rule::Monitored(ApiUsage::Requests | ApiUsage::CallsOf(_))) => {
                "1m".into()
            }
            Some(_) => "instant".into(),
        }
    }

    /// The default limit in words.
    pub fn default_in_words(&self) -> String {
        let show = |value: f64| self.unit.show_named(value);
        match self.default {
            DefaultLimit::None if self.per == Per::Reservation => "what the reservation is given".into(),
            DefaultLimit::None => "none, or not published".into(),
            DefaultLimit::OnlyIfConfigured => "none; measured only when given one in `limits`".into(),
            DefaultLimit::Fixed(value) => show(value),
            DefaultLimit::ByLocation { multi_region, region } => {
                format!("{} in US and EU, {} elsewhere", show(multi_region), show(region))
            }
            DefaultLimit::ByMethod { usual, .. } => format!("{} for most methods", show(usual)),
        }
    }
}

impl DefaultLimit {
    pub fn for_subject(self, subject: SubjectRef<'_>) -> Option<f64> {
        match self {
            Self::None | Self::OnlyIfConfigured => None,
            Self::Fixed(value) => Some(value),
            Self::ByLocation { multi_region, region } => {
                // Where Google names no location, the higher limit cannot cause a false page.
                let is_regional = subject.location.is_some_and(|location| !location.is_multi_region());
                Some(if is_regional { region } else { multi_region })
            }
            Self::ByMethod { usual, except } => {
                let method = subject.method.map_or("", |method| method);
                let exception = except.iter().find(|(name, _)| method.ends_with(name));
                Some(exception.map_or(usual, |(_, value)| *value))
            }
        }
    }
}

impl Class {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Daily => "daily",
            Self::Queue => "queue",
            Self::Throughput => "throughput",
            Self::Rate => "rate",
            Self::Size => "size",
            Self::PerJob => "per_job",
            Self::Soft => "soft",
        }
    }
}

impl Unit {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Count(thing) => thing,
            Self::Bytes => "bytes",
            Self::BytesPerSecond => "bytes_per_second",
            Self::BytesPerMinute => "bytes_per_minute",
            Self::Seconds => "seconds",
            Self::Ratio => "ratio",
        }
    }

    pub fn is_bytes(self) -> bool {
        matches!(self, Self::Bytes | Self::BytesPerSecond | Self::BytesPerMinute)
    }

    /// In the multiples that Google uses for the unit: binary for volumes, decimal for rates.
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Count(_) | Self::Ratio => human::count(value),
            Self::Bytes => human::binary_bytes(value),
            Self::BytesPerSecond => format!("{}/s", human::decimal_bytes(value)),
            Self::BytesPerMinute => format!("{}/min", human::decimal_bytes(value)),
            Self::Seconds => human::span(value),
        }
    }

    pub fn show_named(self, value: f64) -> String {
        match self {
            Self::Count(thing) => format!("{} {}", self.show(value), thing.replace('_', " ")),
            _ => self.show(value),
        }
    }
}

impl Accuracy {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Exact => "exact",
            Self::Estimate => "estimate",
            Self::LowerBound => "lower_bound",
            Self::ErrorsOnly => "errors_only",
        }
    }
}

impl Raise {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Yes => "yes",
            Self::No => "no",
            Self::Unlikely => "unlikely",
        }
    }
}
