//! Scores pages: were they in time, for the right writer, and only when someone had to act?

use super::workloads::{CULPRIT, Case, HOUR, Kind, MINUTE};

/// From the status turning to the page arriving: a poll, a scrape and the rule's own wait.
const DELIVERY: f64 = 2.0 * MINUTE;
/// A page that comes sooner could have waited for the morning.
const LONGEST_LEAD: f64 = 4.0 * HOUR;
const CLEARS_WITHIN: f64 = 30.0 * MINUTE;

pub const MEASURES: [&str; 5] = ["In time", "Right writer", "Paged once", "Quiet", "Cleared"];

/// An unbroken series of steps at which the status is running out, or worse.
#[derive(Clone, Copy, Debug)]
pub struct Page {
    /// When the page arrives.
    pub at: f64,
    /// The last of the steps.
    pub until: f64,
    pub writer: Option<usize>,
}

/// Each step is its time, whether the status pages, and the writer that it names.
pub fn pages(steps: &[(f64, bool, Option<usize>)]) -> Vec<Page> {
    let paging = steps.chunk_by(|a, b| a.1 == b.1).filter(|run| run[0].1);
    paging
        .map(|run| Page { at: run[0].0 + DELIVERY, until: run[run.len() - 1].0, writer: run[0].2 })
        .collect()
}

#[derive(Clone, Debug, Default)]
pub struct Score {
    /// For each of the `MEASURES`, the cases that met it and the cases that it applies to.
    pub measures: [(u32, u32); 5],
    /// For each incident, the seconds from the first page to the first refusal, or 0 with no such page.
    pub leads: Vec<f64>,
}

impl Score {
    pub fn add(&mut self, case: &Case, pages: &[Page]) {
        let mut met = [None; 5];
        if let Some(refusal) = case.first_refusal {
            let lead = pages.first().map_or(-1.0, |page| refusal - page.at);
            // Twenty minutes, or a sixth of the time from the change to the refusal if that is less.
            let wanted = (20.0 * MINUTE).min((refusal - case.onset) / 6.0);
            met[0] = Some((wanted..=LONGEST_LEAD.min(refusal - case.onset)).contains(&lead));
            met[1] = Some(pages.first().is_some_and(|page| page.writer == Some(CULPRIT)));
            met[2] = Some(pages.iter().filter(|page| page.at <= refusal).count() <= 1);
            self.leads.push(lead.max(0.0));
        } else if case.family.kind == Kind::Mended {
            let stopped = case.jobs.iter().rfind(|job| job.writer == CULPRIT).map_or(0.0, |job| job.at);
            met[4] = Some(pages.iter().all(|page| page.until <= stopped + CLEARS_WITHIN));
        } else {
            met[3] = Some(pages.is_empty());
        }
        for (measure, met) in self.measures.iter_mut().zip(met) {
            *measure = (measure.0 + u32::from(met == Some(true)), measure.1 + u32::from(met.is_some()));
        }
    }

    pub fn median_lead(&self) -> Option<f64> {
        let mut leads = self.leads.clone();
        leads.sort_by(f64::total_cmp);
        leads.get(leads.len() / 2).copied()
    }
}
