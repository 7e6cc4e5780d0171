//! `explain`: what a quota, an error reason or a pasted message means.

use std::io::{IsTerminal, Read};
use std::process::ExitCode;

use anyhow::Context;

use super::BAD_USAGE;
use super::terminal::{self, Document};
use crate::human;
use crate::quota::catalogue;
use crate::quota::catalogue::entry::{Accuracy, Class, DefaultLimit, Diagnosis, Quota, Raise};
use crate::quota::errors::classify;
use crate::quota::errors::reasons::{self, Reason, Retry};

const MAX_INPUT: usize = 1 << 20;

enum Topic {
    Quota(&'static Quota),
    Reason(&'static Reason),
}

pub fn run(arguments: &[String]) -> anyhow::Result<ExitCode> {
    let mut text = arguments.join(" ");
    if text == "-" || text.is_empty() && !std::io::stdin().is_terminal() {
        let mut bytes = Vec::new();
        std::io::stdin()
            .take(MAX_INPUT as u64 + 1)
            .read_to_end(&mut bytes)
            .context("cannot read standard input")?;
        if bytes.len() > MAX_INPUT {
            terminal::complain("the input is larger than 1 MiB; paste only the error message");
            return Ok(BAD_USAGE.into());
        }
        text = encoding_rs::UTF_8.decode(&bytes).0.into_owned();
    }
    let text = text.trim();
    let mut out = Document::default();
    match recognise(text) {
        Some(Topic::Quota(quota)) => describe_quota(&mut out, quota),
        Some(Topic::Reason(reason)) => describe_reason(&mut out, reason),
        None if text.is_empty() => list(&mut out),
        None if text.len() < 64 && !text.contains(char::is_whitespace) => {
            let names =
                catalogue::all().map(|quota| quota.id).chain(reasons::all().map(|reason| reason.names[0]));
            let hint = human::nearest(text, names)
                .map_or("`explain` lists them".into(), |name| format!("did you mean `{name}`?"));
            terminal::complain(&format!("unknown quota or reason `{}`; {hint}", human::printable(text)));
            return Ok(BAD_USAGE.into());
        }
        None => anyhow::bail!("no known quota or error reason is in this text; `explain` lists them"),
    }
    out.print().map(|()| ExitCode::SUCCESS)
}

fn recognise(text: &str) -> Option<Topic> {
    if let Some(quota) = catalogue::by_id(&text.to_lowercase()) {
        return Some(Topic::Quota(quota));
    }
    if let Some(reason) =
        reasons::all().find(|reason| reason.names.iter().any(|name| name.eq_ignore_ascii_case(text)))
    {
        return Some(Topic::Reason(reason));
    }
    let words = classify::words(&without_noise(text)?);
    let earliest = |reasons: &'static [Reason]| {
        let found = reasons.iter().flat_map(|reason| reason.says.iter().map(move |phrase| (reason, phrase)));
        found
            .filter_map(|(reason, phrase)| Some((reason, classify::find(&words, phrase)?)))
            .min_by_key(|(_, at)| *at)
    };
    let said = earliest(reasons::GENERAL);
    // These errors quote the user's own names and SQL, which may in turn quote a quota.
    let quotes_user = |reason: &Reason| {
        matches!(reason.names[0], "invalidQuery" | "notFound" | "duplicate" | "accessDenied")
    };
    let quoting = said.filter(|(reason, _)| quotes_user(reason)).map_or(usize::MAX, |(_, at)| at);
    if let Some((quota, _)) = classify::classify_pasted(&words).filter(|(_, at)| *at < quoting) {
        return Some(Topic::Quota(quota));
    }
    // A name counts only as Google spells it, so that an ordinary word does not.
    let tokens: Vec<&str> = text.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let is_named = |reason: &&Reason| {
        reason.names.iter().any(|name| name.contains(char::is_uppercase) && tokens.contains(name))
    };
    let is_plainly_named = |reason: &&Reason| {
        tokens.contains(&reason.names[0]) && tokens.iter().any(|token| token.eq_ignore_ascii_case("reason"))
    };
    let reason = earliest(reasons::SPECIFIC)
        .map(|(reason, _)| reason)
        .or_else(|| reasons::all().find(is_named))
        .or(said.map(|(reason, _)| reason))
        .or_else(|| reasons::all().find(is_plainly_named));
    reason.map(Topic::Reason)
}

/// Drops the escapes of a message pasted from JSON or a log, and the names of the user's own
/// models and columns, which may happen to read like a quota.
fn without_noise(text: &str) -> Option<String> {
    let noise = regex::Regex::new(r"\\u[0-9a-fA-F]{4}|\\[nrt]|\b[a-z0-9]+(_[a-z0-9]+)+\b").ok()?;
    Some(noise.replace_all(text, " ").into_owned())
}

fn describe_quota(out: &mut Document, quota: &Quota) {
    out.heading(quota.title);
    out.item("Quota:     ", quota.id);
    let per = quota.per.as_str().replace('_', " ");
    let has_figure = !matches!(quota.default, DefaultLimit::None | DefaultLimit::OnlyIfConfigured);
    let scope =
        if has_figure && quota.class != Class::PerJob { format!(", per {per}") } else { String::new() };
    out.item("Limit:     ", &format!("{}{scope}", quota.default_in_words()));
    out.item(
        "Raisable:  ",
        match quota.raise {
            Raise::Yes => "Yes, it can be raised.",
            Raise::No => "No, it cannot be raised.",
            Raise::Unlikely => "Unlikely: Google lists it as a fixed limit.",
        },
    );
    let retry = match quota.class {
        Class::Daily => Retry::Later,
        Class::Size | Class::PerJob => Retry::No,
        Class::Queue | Class::Throughput | Class::Rate | Class::Soft => Retry::WithBackoff,
    };
    out.item("Retry:     ", retry.in_words());
    out.item(
        "Exported:  ",
        match quota.accuracy {
            Accuracy::Exact => "Exact usage.",
            Accuracy::Estimate => "An estimate of usage.",
            Accuracy::LowerBound => "A lower bound on usage.",
            Accuracy::ErrorsOnly => "Only its errors; usage cannot be seen.",
        },
    );
    out.heading("What counts");
    out.item("  ", quota.counts);
    out.heading("What to do");
    out.bullets(quota.remedy);
    let (heading, text) = match quota.diagnosis {
        Diagnosis::Sql(sql) => ("Find the cause (put your location for `us`)", sql),
        Diagnosis::AuditLog(filter) => ("Find the cause in Logs Explorer", filter),
    };
    out.heading(heading);
    text.lines().for_each(|line| out.verbatim(&format!("  {line}")));
    out.heading("Google's page");
    out.verbatim(&format!("  {}", quota.url()));
}

fn describe_reason(out: &mut Document, reason: &Reason) {
    out.heading(&reason.names.join(", "));
    out.item("Meaning:     ", reason.meaning);
    out.item("Retry:       ", reason.retry.in_words());
    out.item("What to do:  ", reason.advice);
}

fn list(out: &mut Document) {
    for (section, quotas) in &catalogue::SECTIONS {
        out.heading(section);
        quotas.iter().for_each(|quota| out.item(&format!("  {:<42}", quota.id), quota.title));
    }
    out.heading("Error reasons");
    out.item("  ", &reasons::all().map(|reason| reason.names[0]).collect::<Vec<_>>().join(", "));
}
