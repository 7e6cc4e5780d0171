//! The findings as JSON. Unlike the text, it leaves no incident and no minute out.

use serde_json::{Map, Value, json};

use super::findings::Findings;
use super::incidents::Incident;
use super::outlook::Outlook;
use super::peaks::Estimate;
use super::wording;
use crate::quota::catalogue::entry::{Class, Quota};
use crate::quota::subject::Subject;
use crate::time::timestamp;

pub fn render(findings: &Findings) -> Value {
    let refusals = findings.incidents.iter().filter_map(|incident| {
        let first = incident.refused.as_ref()?.estimate?;
        Some(entry(incident.quota, &incident.subject, estimate(first)))
    });
    let unrefused =
        findings.unrefused.values().map(|(quota, subject, it)| entry(quota, subject, estimate(*it)));
    let uptimes = findings.uptimes.iter().map(|((project, basis), uptime)| {
        let minutes = uptime.down_minutes.iter();
        let minutes =
            minutes.map(|(at, it)| json!({"time": timestamp(*at), "failed": it.failed, "all": it.all}));
        json!({
            "project": &**project,
            "source": basis.source().name,
            "since": timestamp(uptime.span.0),
            "until": timestamp(uptime.span.1),
            "estimated_ratio": uptime.ratio(),
            "unknown_because": uptime.ratio().is_none().then(|| wording::why_unknown(uptime)),
            "failed": uptime.unknown.is_none().then_some(uptime.total.failed),
            "all": uptime.unknown.is_none().then_some(uptime.total.all),
            "down_minutes": minutes.collect::<Value>(),
        })
    });
    let unread = findings.unread.iter().map(|unread| {
        let fields = json!({
            "source": unread.kind.name,
            "required": unread.kind.is_required,
            "since": unread.since.map(timestamp),
            "other_projects": unread.others,
            "reason": unread.reason,
            "fix": unread.fix,
        });
        with_labels(&unread.area, fields)
    });
    json!({
        "since": timestamp(findings.steps.first()),
        "until": timestamp(findings.steps.last()),
        "step_seconds": findings.steps.step,
        "demo": findings.is_demo,
        "complete": findings.is_whole,
        "billed_bytes": findings.billed_bytes as u64,
        "incidents": findings.incidents.iter().map(incident).collect::<Value>(),
        "trust": {
            "at_first_refusal": refusals.collect::<Value>(),
            "highest_without_refusal": unrefused.collect::<Value>(),
        },
        "outlook": findings.outlooks.iter().map(outlook).collect::<Value>(),
        "uptime": uptimes.collect::<Value>(),
        "unread_sources": unread.collect::<Value>(),
        "notes": wording::notes(findings),
    })
}

fn with_labels(subject: &Subject, fields: Value) -> Map<String, Value> {
    let labels = subject.labels().map(|(name, value)| (name.into(), value.into()));
    labels.chain(if let Value::Object(fields) = fields { fields } else { Map::new() }).collect()
}

fn entry(quota: &Quota, subject: &Subject, fields: Value) -> Value {
    let mut entry = with_labels(subject, fields);
    entry.extend([("quota".into(), quota.id.into()), ("unit".into(), quota.unit.as_str().into())]);
    entry.into()
}

fn estimate(estimate: Estimate) -> Value {
    json!({
        "time": timestamp(estimate.at),
        "usage": estimate.usage,
        "limit": estimate.limit,
        "limit_source": estimate.limit_source.as_str(),
        "ratio": estimate.ratio(),
    })
}

fn incident(incident: &Incident) -> Value {
    let refused = incident.refused.as_ref().map(|refused| {
        let users = refused.by_user.iter().map(|(user, count)| json!({"name": &**user, "count": count}));
        json!({
            "first": timestamp(refused.first),
            "last": timestamp(refused.last),
            "count": refused.count,
            "principals": users.collect::<Value>(),
            "estimate": refused.estimate.map(estimate),
        })
    });
    let cause = incident.cause.as_ref();
    let fields = json!({
        "start": timestamp(incident.start()),
        "status": incident.worst.as_str(),
        "alert": incident.paged.map(|(first, last)| json!({"first": timestamp(first), "last": timestamp(last)})),
        "lead_seconds": incident.lead(),
        "cause": cause.map(|it| json!({"consumer": it.consumer.as_deref(), "job_project": it.job_project.as_deref()})),
        "refused": refused,
        "peak": incident.peak.map(estimate),
        "occasions": incident.occasions,
        "open": incident.is_open,
    });
    entry(incident.quota, &incident.subject, fields)
}

fn outlook(outlook: &Outlook) -> Value {
    let usage = &outlook.usage;
    // A size is today's on every day.
    let daily = usage.daily.iter().filter(|_| usage.quota.class != Class::Size);
    let daily = daily.map(|peak| json!({"date": wording::date(peak.at - 1), "usage": peak.usage}));
    let fields = json!({
        "limit": usage.latest.limit,
        "limit_source": usage.latest.limit_source.as_str(),
        "peak": usage.peak().usage,
        "median_daily_peak": outlook.typical,
        "daily_peaks": daily.collect::<Value>(),
        "growth_per_day": outlook.growth,
        "time_to_limit_seconds": outlook.time_to_limit,
        "limit_to_request": outlook.request,
    });
    entry(usage.quota, &usage.subject, fields)
}
