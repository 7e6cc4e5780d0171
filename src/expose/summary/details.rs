//! One reading in depth, as `why` and a subject's page both show it.

use itertools::Itertools;

use super::context::{Context, Note};
use crate::expose::chart::Chart;
use crate::name::Location;
use crate::quota::Readings;
use crate::quota::catalogue::diagnosis::{self, Query};
use crate::quota::catalogue::entry::{Accuracy, Class, Raise};
use crate::quota::reading::{LimitSource, Reading, Status, Writer};
use crate::quota::select::MOST_WRITERS;
use crate::quota::subject::Subject;
use crate::source::jobs::JOBS;

const CONSOLE: &str = "https://console.cloud.google.com";

pub struct InDepth<'a> {
    pub reading: &'a Reading,
    /// How the figure is measured and where the limit comes from.
    pub basis: String,
    pub doubts: Vec<Note>,
    pub chart: Chart<'a>,
    pub chart_title: &'static str,
    /// Lists of writers under their titles. Those who changed most come first.
    pub writers: Vec<(String, Vec<WriterRow>)>,
    /// It is empty if there is nothing to mend.
    pub remedy: Vec<String>,
    /// Pairs of title and address.
    pub links: Vec<(&'static str, String)>,
    pub queries: Vec<Query>,
}

pub struct WriterRow {
    pub name: String,
    pub figures: String,
    /// The id of one of its jobs, and the job's address if its location is known.
    pub sample: Option<(String, Option<String>)>,
}

/// An address with a query, in which every name stays text.
pub fn address<'p>(path: &str, pairs: impl IntoIterator<Item = (&'static str, &'p str)>) -> String {
    format!("{path}?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish())
}

impl Reading {
    /// Whether it is in trouble, or was in the last day.
    pub fn has_news(&self) -> bool {
        self.status > Status::Ok || !self.errors.is_empty() || self.advice.is_some()
    }
}

/// Of one subject's readings, worst first, those to show in depth: all that are troubled or were
/// refused, or else the fullest that has a threshold.
pub fn worth_a_look<'a>(readings: &[&'a Reading]) -> Vec<&'a Reading> {
    let with_news = readings.iter().copied().filter(|reading| reading.has_news()).collect_vec();
    let in_use = || readings.iter().copied().filter(|reading| reading.usage > Some(0.0));
    let fullest = in_use().find(|reading| reading.thresholds.exist()).or_else(|| in_use().next());
    if with_news.is_empty() { fullest.into_iter().collect() } else { with_news }
}

/// Sentences on what belongs to no quota: a table's appends, and a reservation's queue.
pub fn activity(readings: &Readings, is_wanted: impl Fn(&Subject) -> bool) -> Vec<String> {
    let flows =
        readings.traffic.iter().filter(|flow| flow.subject.table.is_some() && is_wanted(&flow.subject));
    let loads = readings.reservations.iter().filter(|load| is_wanted(&load.subject));
    flows.map(|flow| flow.in_words()).chain(loads.map(|load| load.in_words())).collect()
}

impl<'a> InDepth<'a> {
    pub fn new(reading: &'a Reading, context: &Context) -> Self {
        let points = reading.details.as_ref().map_or(&[][..], |details| &details.chart);

        Self {
            reading,
            basis: basis(reading),
            doubts: reading.doubts(context),
            chart: Chart { points, limit: reading.limit_value(), unit: reading.quota.unit, marks: &[] },
            chart_title: match reading.quota.class {
                Class::Throughput => "The last day, as the mean of each 15 minutes",
                _ => "Usage over the last day",
            },
            writers: writers(reading, context),
            remedy: if reading.has_news() || reading.time_to_limit.is_some() {
                reading.remedy()
            } else {
                Vec::new()
            },
            links: links(reading),
            queries: diagnosis::queries(reading, &context.views),
        }
    }
}

fn basis(reading: &Reading) -> String {
    let accuracy = reading.usage.map(|_| match reading.quota.accuracy {
        Accuracy::Exact => "The figure is exact.",
        Accuracy::Estimate => "The figure is an estimate.",
        Accuracy::LowerBound | Accuracy::ErrorsOnly => "The figure is a lower bound.",
    });
    let source = reading.limit.filter(|limit| limit.value.is_some()).and_then(|limit| match limit.source {
        LimitSource::Default => Some("The limit is Google's default."),
        LimitSource::Api => Some("The limit is the one that Google reports for the project."),
        LimitSource::Config => Some("The limit is set in the configuration."),
        LimitSource::Guess => None,
    });
    let raise = match reading.quota.raise {
        Raise::Yes => Some("It can be raised."),
        Raise::No => Some("It cannot be raised."),
        Raise::Unlikely => None,
    };
    [Some(reading.quota.counts), accuracy, source, raise].into_iter().flatten().join(" ")
}

fn writers(reading: &Reading, context: &Context) -> Vec<(String, Vec<WriterRow>)> {
    let Some(details) = &reading.details else { return Vec::new() };
    // A project's quota has no location, but its jobs have one if the project works in only one.
    let views = diagnosis::views_by_location(reading, &JOBS, &context.views);
    let location = views.iter().exactly_one().ok().and_then(|views| views.first()?.source.location.as_ref());
    let row = |writer: &Writer, sampled: Option<&Writer>| WriterRow {
        name: writer.name_in_words(),
        figures: writer.figures_in_words(reading),
        sample: sampled.and_then(|sampled| sampled.sample_job.as_ref()).map(|id| {
            (id.to_string(), location.map(|location| job_address(&writer.job_project, location, id)))
        }),
    };
    // Without a label, the workloads are the writers again, and add only their sample jobs.
    let has_labels = details.workloads.iter().any(|writer| writer.workload.is_some());
    let twin = |writer: &Writer| {
        details.workloads.iter().filter(|_| !has_labels).find(|other| {
            (&other.user, &other.job_project, &other.kind)
                == (&writer.user, &writer.job_project, &writer.kind)
        })
    };
    let workloads = details.workloads.iter().filter(|_| has_labels);
    let by_workload = match context.is_serving {
        true => "The same jobs by workload, when their labels were last read",
        false => "The same jobs by workload",
    };
    let lists = [
        ("Who uses it, by what changed", details.writers.iter().map(|one| row(one, twin(one))).collect_vec()),
        (by_workload, workloads.map(|one| row(one, Some(one))).collect_vec()),
    ];
    let titled = lists.into_iter().filter_map(|(title, rows)| match rows.len() {
        0 => None,
        MOST_WRITERS.. => Some((format!("{title} (the first {MOST_WRITERS})"), rows)),
        _ => Some((title.into(), rows)),
    });
    titled.collect()
}

fn job_address(project: &str, location: &Location, id: &str) -> String {
    let job = format!("bq:{location}:{id}");
    address(&format!("{CONSOLE}/bigquery"), [("project", project), ("j", &job), ("page", "queryresults")])
}

fn links(reading: &Reading) -> Vec<(&'static str, String)> {
    let project = &*reading.subject.project;
    let table = reading.subject.table_id().map(|id| {
        let pairs = [("p", project), ("d", &id.dataset), ("t", &id.table), ("page", "table")];
        ("The table in the console", address(&format!("{CONSOLE}/bigquery"), pairs))
    });
    // The console lists only the quotas that Google publishes.
    let quotas = (!reading.quota.published.is_empty()).then(|| {
        let is_write_api = reading.quota.id.starts_with("write_api");
        let service = if is_write_api { "bigquerystorage.googleapis.com" } else { "bigquery.googleapis.com" };
        let pairs = [("project", project), ("service", service)];
        ("The project's quotas in the console", address(&format!("{CONSOLE}/iam-admin/quotas"), pairs))
    });
    table.into_iter().chain(quotas).chain([("Google's page on this quota", reading.quota.url())]).collect()
}
