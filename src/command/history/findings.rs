//! Runs a replay for the reports, and gathers what it finds.

use std::collections::BTreeMap;

use super::anonymous::Pseudonyms;
use super::incidents::{Incident, Incidents};
use super::outlook::{self, Outlook};
use super::peaks::{Peaks, Unrefused};
use super::requests;
use super::unread::{self, Unread};
use super::uptime::{self, Uptimes};
use crate::command::setup::Setup;
use crate::expose::summary::context::{Context, Note};
use crate::quota::Readings;
use crate::quota::policy::{Policy, Principals};
use crate::schedule::Scheduler;
use crate::schedule::replay::Steps;
use crate::source::view::HISTORY;
use crate::time::DAY;

/// Every subject above this share of its limit is followed, however many there are.
const FOLLOWED_ABOVE: f64 = 0.25;

pub struct Findings {
    pub steps: Steps,
    pub is_demo: bool,
    /// What was watched. It is empty if names are left out.
    pub targets: Vec<String>,
    pub incidents: Vec<Incident>,
    pub unrefused: Unrefused,
    pub outlooks: Vec<Outlook>,
    pub uptimes: Uptimes,
    pub unread: Vec<Unread>,
    /// Whether every view that can show a refusal is switched on, and was read for every step.
    pub is_whole: bool,
    /// What was not watched.
    pub gaps: Vec<Note>,
    /// What else makes the findings less than whole, in sentences without names.
    pub caveats: Vec<String>,
    pub billed_bytes: f64,
}

/// Sets what the reports need of the readings, whatever the metrics page may show.
pub fn widen(policy: &mut Policy, steps: Steps) {
    // The operator runs this under their own credentials, and needs to know whom to call.
    policy.principals = Principals::All;
    policy.top = policy.top.max(Policy::default().top);
    (policy.max_series, policy.keep_above) = (usize::MAX, Some(FOLLOWED_ABOVE));
    policy.itemized_span = Some(steps.step);
}

impl Findings {
    pub async fn gather(
        scheduler: &mut Scheduler,
        setup: &Setup,
        steps: Steps,
        has_charts: bool,
    ) -> anyhow::Result<Self> {
        let (mut incidents, mut peaks) = (Incidents::default(), Peaks::new(steps.step, has_charts));
        let (mut counter, mut unread_since) = (uptime::Counter::new(steps), BTreeMap::new());
        let mut has_shed = false;
        super::replay(scheduler, steps, 0, |time, snapshot, mut readings| {
            if time == steps.first() {
                // What the first step lists was refused before the period began.
                readings.quotas.iter_mut().for_each(|reading| reading.latest_refusals.clear());
            }
            peaks.observe(time, &readings.quotas);
            incidents.observe(time, &readings.quotas, &peaks);
            counter.observe(time, snapshot);
            has_shed |= snapshot
                .sources
                .values()
                .filter_map(|state| state.ledger())
                .any(|ledger| ledger.shed_tables() > 0);
            for (id, _) in snapshot.unread() {
                unread_since.entry(id.clone()).or_insert(steps.first().max(time - steps.step));
            }
            Ok(())
        })
        .await?;
        let snapshot = scheduler.snapshot();
        let ((usages, unrefused), incidents) = (peaks.finish(), incidents.finish());
        let mut uptimes = counter.finish(&snapshot);
        uptimes.append(&mut requests::uptimes(setup, steps).await);
        let states = || snapshot.sources.values();
        let caveats = [
            (
                has_shed,
                "There were too many tables to follow, so the least busy count only for their projects.",
            ),
            (
                steps.first() - DAY < snapshot.now.wall - HISTORY,
                "BigQuery no longer has all of the day before this period, so the first day's totals are too low.",
            ),
            (
                states().any(|state| state.skipped_rows > 0),
                "Some rows could not be read, and are in no figure.",
            ),
        ];
        let Context { targets, is_whole, mut gaps, .. } =
            Context::new(&snapshot, &Readings::default(), false, false);
        // The other gaps are told with the whole period in view, or concern only polling.
        gaps.retain(|gap| !matches!(gap.kind, "unread" | "shed_tables" | "slowed"));
        Ok(Self {
            steps,
            is_demo: setup.process.is_demo,
            targets,
            is_whole,
            gaps,
            outlooks: outlook::outlooks(usages, &incidents, steps),
            incidents,
            unrefused,
            uptimes,
            unread: unread::list(&snapshot, &unread_since),
            caveats: caveats.into_iter().filter(|(holds, _)| *holds).map(|(_, text)| text.into()).collect(),
            billed_bytes: snapshot.billed_bytes(),
        })
    }

    pub fn anonymize(&mut self, names: &mut Pseudonyms) {
        self.targets.clear();
        for gap in &mut self.gaps {
            gap.text = format!("Something is left out ({}). The report with names says what.", gap.kind);
        }
        for incident in &mut self.incidents {
            names.replace_in(&mut incident.subject);
            if let Some(cause) = &mut incident.cause {
                names.replace("consumer", &mut cause.consumer);
                names.replace("job_project", &mut cause.job_project);
                names.replace("workload", &mut cause.workload);
            }
            if let Some(refused) = &mut incident.refused {
                refused.by_user =
                    refused.by_user.iter().map(|(user, count)| (names.of("user", user), *count)).collect();
            }
        }
        self.unrefused.values_mut().for_each(|(_, subject, _)| names.replace_in(subject));
        self.outlooks.iter_mut().for_each(|outlook| names.replace_in(&mut outlook.usage.subject));
        let uptimes = std::mem::take(&mut self.uptimes).into_iter();
        self.uptimes =
            uptimes.map(|((project, basis), it)| ((names.of("project", &project), basis), it)).collect();
        self.unread.iter_mut().for_each(|unread| unread.anonymize(names));
    }
}
