//! The page at `/`.

use askama::Template;
use hyper::StatusCode;

use super::sources::SourceRow;
use super::{Answer, Parameters, Site, subject_address};
use crate::expose::STYLE;
use crate::expose::summary::details::address;
use crate::expose::summary::failures::Failed;
use crate::expose::summary::{Summary, UNSEEN_WRITERS};
use crate::quota::reading::{Reading, Status};
use crate::{PROGRAM, VERSION, human, time};

const FIRST_ROWS: usize = 10;
const FIRST_TROUBLED_ROWS: usize = 50;
/// A list that is asked for by name is shown alone, in pages of this many rows.
const PAGE_ROWS: usize = 200;

#[derive(Template)]
#[template(path = "status/overview.html", config = "src/expose/askama.toml")]
struct Overview<'a> {
    site: &'a Site,
    search: &'a str,
    /// The headline and its colour are about everything, whatever is searched for.
    headline: String,
    colour: &'static str,
    /// How many gaps are folded away, because no refusal can hide in them.
    minor_gaps: usize,
    summary: &'a Summary<'a>,
    probed: List<&'a Reading>,
    troubled: List<&'a Reading>,
    failures: List<&'a Failed<'a>>,
    refused: List<&'a Reading>,
    closest: List<&'a Reading>,
    sources: List<&'a SourceRow>,
}

/// The part of a list that is shown, and the way to the rest.
struct List<T> {
    name: &'static str,
    is_shown: bool,
    rows: Vec<T>,
    skipped: usize,
    total: usize,
    /// Pairs of title and address.
    links: Vec<(&'static str, String)>,
}

impl<T> List<T> {
    fn new(
        name: &'static str,
        first_rows: usize,
        all: impl IntoIterator<Item = T>,
        asked: &Parameters,
    ) -> Self {
        let all: Vec<T> = all.into_iter().collect();
        let (total, is_alone) = (all.len(), asked.get("list") == Some(name));
        let last_page = total.div_ceil(PAGE_ROWS).max(1);
        let page = asked.get("page").and_then(|page| page.parse().ok()).unwrap_or(1usize).clamp(1, last_page);
        let link =
            |page: usize| address("./", [("q", asked.search()), ("list", name), ("page", &page.to_string())]);
        let links = [
            (!is_alone && total > first_rows).then(|| ("Show more", link(1))),
            (is_alone && page > 1).then(|| ("Previous", link(page - 1))),
            (is_alone && page < last_page).then(|| ("Next", link(page + 1))),
            is_alone.then(|| ("Back to the overview", address("./", [("q", asked.search())]))),
        ];
        let (skipped, length) = if is_alone { ((page - 1) * PAGE_ROWS, PAGE_ROWS) } else { (0, first_rows) };
        Self {
            name,
            is_shown: is_alone || asked.get("list").is_none(),
            rows: all.into_iter().skip(skipped).take(length).collect(),
            skipped,
            total,
            links: links.into_iter().flatten().collect(),
        }
    }

    fn position(&self) -> String {
        let [first, last, total] =
            [self.skipped + 1, self.skipped + self.rows.len(), self.total].map(|n| human::count(n as f64));
        format!("Rows {first} to {last} of {total}.")
    }
}

pub fn render(site: &Site, asked: &Parameters) -> askama::Result<Answer> {
    let search = asked.search();
    let summary = site.search(search);
    let unfiltered = (!search.is_empty()).then(|| site.search(""));
    let all = unfiltered.as_ref().unwrap_or(&summary);
    let refused_earlier = summary.refused().into_iter().filter(|reading| reading.status == Status::Ok);
    // A search also finds the subjects that have no limit, or use none of it.
    let is_listed = |reading: &&Reading| !search.is_empty() || reading.ratio() > Some(0.0);
    let calm = summary.readings[summary.troubled().len()..].iter().copied().filter(is_listed);
    let page = Overview {
        site,
        search,
        headline: all.headline(),
        colour: if all.is_failing() || !site.context.is_whole { "critical" } else { all.status().as_str() },
        minor_gaps: site.context.gaps.iter().filter(|gap| !gap.is_pressing()).count(),
        summary: &summary,
        probed: List::new("probed", FIRST_ROWS, &site.probed, asked),
        troubled: List::new("attention", FIRST_TROUBLED_ROWS, summary.troubled().iter().copied(), asked),
        failures: List::new("failures", FIRST_ROWS, &summary.failures, asked),
        refused: List::new("refused", FIRST_ROWS, refused_earlier, asked),
        closest: List::new("closest", FIRST_ROWS, calm, asked),
        sources: List::new("sources", FIRST_ROWS, &site.sources, asked),
    };
    Ok(Answer::Html(StatusCode::OK, page.render()?))
}
