//! The page at `/why`, to which alerts link.

use askama::Template;
use hyper::StatusCode;
use itertools::Itertools;

use super::{Answer, Parameters, Site, subject_address};
use crate::expose::STYLE;
use crate::expose::summary::details::{InDepth, activity, address, worth_a_look};
use crate::expose::summary::failures::Failed;
use crate::expose::summary::{Summary, UNSEEN_WRITERS};
use crate::name::Name;
use crate::quota::catalogue;
use crate::quota::catalogue::entry::{Class, Quota};
use crate::quota::reading::{IngestAdvice, Reading, Status};
use crate::quota::subject::Subject;
use crate::{VERSION, human, time};

const FAILURE_ROWS: usize = 20;

#[derive(Template)]
#[template(path = "status/subject.html", config = "src/expose/askama.toml")]
struct Page<'a> {
    site: &'a Site,
    subject: &'a Subject,
    /// The quota that was asked for, if the subject has no reading of it now.
    missing: Option<&'static Quota>,
    is_gone: bool,
    depths: Vec<InDepth<'a>>,
    others: Vec<&'a Reading>,
    probed: Vec<&'a Reading>,
    activity: Vec<String>,
    failures: Vec<&'a Failed<'a>>,
    search_address: String,
}

pub fn render(site: &Site, asked: &Parameters) -> askama::Result<Answer> {
    let name = |label: &str| asked.get(label).map(Name::new);
    let (Some(project), Ok(location)) =
        (name("project"), asked.get("bq_location").map(str::parse).transpose())
    else {
        let text =
            "Name a project, and a valid location if any, as in why?project=acme-etl&bq_location=US.\n";
        return Ok(Answer::Text(StatusCode::BAD_REQUEST, text.into()));
    };
    let subject = Subject {
        project,
        location,
        dataset: name("dataset"),
        table: name("table"),
        user: name("user"),
        method: name("method"),
        reservation: name("reservation"),
    };
    // Some quotas of a project are summed over its locations, and belong on the page of each.
    let is_same = |other: &Subject| {
        let is_here =
            other.location.is_none() || subject.location.is_none() || other.location == subject.location;
        let mut other = other.as_ref();
        other.location = subject.location.as_ref();
        is_here && other == subject.as_ref()
    };
    let summary = Summary::filtered(&site.context, &site.readings, |other, quota, _| {
        is_same(other) || quota.is_none() && other.project == subject.project
    });
    let quota = asked.get("quota").and_then(catalogue::by_id);
    let chosen =
        summary.readings.iter().copied().filter(|one| quota.is_some_and(|quota| quota.id == one.quota.id));
    let shown = if quota.is_some() { chosen.collect() } else { worth_a_look(&summary.readings) };
    let is_other = |reading: &&Reading| {
        (reading.usage != Some(0.0) || !reading.errors.is_empty())
            && !shown.iter().any(|one| std::ptr::eq(*one, *reading))
    };
    let failures =
        summary.failures.iter().filter(|failed| is_same(failed.subject) || failed.belongs_to(&subject));
    let (failures, activity) = (failures.collect_vec(), activity(&site.readings, is_same));
    let page = Page {
        site,
        subject: &subject,
        missing: quota.filter(|_| shown.is_empty()),
        is_gone: summary.readings.is_empty() && failures.is_empty() && activity.is_empty(),
        depths: shown.iter().map(|reading| InDepth::new(reading, &site.context)).collect(),
        others: summary.readings.iter().copied().filter(is_other).collect(),
        probed: site.probed.iter().filter(|reading| is_same(&reading.subject)).collect(),
        activity,
        failures,
        search_address: address("./", [("q", &*subject.project)]),
    };
    Ok(Answer::Html(if page.is_gone { StatusCode::NOT_FOUND } else { StatusCode::OK }, page.render()?))
}

impl Reading {
    /// The runbook's section on the alert that its status raises.
    fn runbook_address(&self) -> &'static str {
        match (self.status, self.advice) {
            (Status::Exhausted, _) if self.quota.class == Class::Throughput => {
                "runbook#bigqueryingestrefused"
            }
            (Status::Exhausted, _) => "runbook#bigqueryquotaexhausted",
            (Status::High, _) if self.subject.reservation.is_some() => "runbook#bigqueryreservationfull",
            (Status::RunningOut, _) => "runbook#bigqueryquotarunningout",
            (_, Some(IngestAdvice::MoreQuota)) => "runbook#bigqueryingestquotaincreaseneeded",
            (_, Some(IngestAdvice::RetrySpikes)) => "runbook#bigqueryingestspikes",
            (Status::High, None) => "runbook#bigqueryquotahigh",
            (Status::Throttled, None) => "runbook#bigqueryquotaerrorspersist",
            (Status::Ok, None) => "runbook",
        }
    }
}

/// Escapes a sentence, and sets what it has between backticks as code.
fn with_code(text: &str) -> String {
    let pieces = text.split('`').enumerate().map(|(index, piece)| {
        let Ok(escaped) = askama::filters::escape(piece, askama::filters::Html);
        if index % 2 == 1 { format!("<code>{escaped}</code>") } else { escaped.to_string() }
    });
    pieces.collect()
}
