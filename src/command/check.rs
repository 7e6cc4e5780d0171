//! `check`: finds every mistake that can be found without a billed query.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use itertools::Itertools;

use super::setup::Setup;
use super::terminal::{BAD, Document, GOOD, WARNING, styled};
use crate::human;
use crate::name::{Location, ProjectId, Scope};
use crate::quota::policy::Principals;
use crate::quota::subject::SubjectRef;
use crate::quota::{Readings, catalogue, judge};
use crate::schedule::{Purpose, Scheduler, Snapshot, SourceState};
use crate::source::SourceId;
use crate::source::advice::{GET_CREDENTIALS, SetupAdvice};
use crate::source::audit_log::{AUDIT_DATA_ACCESS, AUDIT_LOG};
use crate::source::cloud_quotas::{CLOUD_QUOTAS, PublishedLimits};
use crate::source::locations::LOCATIONS;
use crate::source::monitoring::{self, LEAST_CHARGED_SERIES, MONITORING, Monitored};
use crate::source::reservations::RESERVATIONS;
use crate::source::timeline::JOBS_TIMELINE;

const INDENT: &str = "      ";
/// An estimate that is this share of a query quota is refused once the day's queries have used the rest.
const NEAR_THE_LIMIT: f64 = 0.5;

pub async fn run(mut setup: Setup) -> anyhow::Result<ExitCode> {
    let named = setup
        .upstream()
        .principal()
        .await
        .map_err(|failure| anyhow::anyhow!("{failure}. {GET_CREDENTIALS}"))?;
    // The operator runs this under their own credentials, and may see their own name.
    setup.config.policy.principals = Principals::All;
    let mut scheduler = setup.scheduler(Purpose::Check);
    scheduler.settle(|_| Readings::default(), |_, _| {}).await;
    let snapshot = scheduler.snapshot();
    let account = snapshot.account.or(named.as_deref());

    let mut out = Document::default();
    out.heading(if setup.process.is_demo { "Setup (demo: synthetic data)" } else { "Setup" });
    out.item(&styled(GOOD, "ok    "), "the configuration is valid");
    let running_as = account.unwrap_or("an identity that the credentials do not name");
    out.item(&styled(GOOD, "ok    "), &format!("running as {running_as}"));
    out.heading("Sources");
    snapshot.sources.iter().for_each(|(id, state)| source(&mut out, &snapshot, id, state, account));
    let logs = [
        (&AUDIT_LOG, "table and dataset calls"),
        (&AUDIT_DATA_ACCESS, "jobs.insert and tabledata.list calls"),
    ];
    for (log, calls) in logs.into_iter().filter(|(log, _)| !snapshot.config.reads(log, Scope::Project)) {
        out.item("off   ", &format!("{}: switch it on if {calls} are refused", log.name));
    }

    let warnings = [
        locations(&snapshot),
        reservations(&snapshot),
        unlogged(&snapshot),
        estimates(&scheduler).await,
        billing(&snapshot),
    ]
    .concat();
    if !warnings.is_empty() {
        out.heading("Worth knowing");
        warnings.iter().for_each(|warning| out.item(&styled(WARNING, "warn  "), warning));
    }
    let failing = snapshot.unread().count();
    out.heading(&match failing {
        0 => "Every required source can be read. Nothing was billed.".to_owned(),
        count => format!("Required sources that would fail: {count}. Nothing was billed."),
    });
    out.heading(&format!("Cost, at ${} a TiB", human::DOLLARS_PER_TIB));
    out.item("Floor:   ", &human::daily_cost(snapshot.budget.floor));
    out.item("Budget:  ", &human::daily_cost(snapshot.budget.allowed));
    monitoring_price(&snapshot).inspect(|price| out.item("Plus:    ", price));
    out.print().map(|()| u8::from(failing > 0).into())
}

fn estimate(state: &SourceState) -> Option<f64> {
    Some(state.ledger()?.answer().estimate? as f64)
}

fn source(
    out: &mut Document,
    snapshot: &Snapshot<'_>,
    id: &SourceId,
    state: &SourceState,
    account: Option<&str>,
) {
    let Some(failure) = state.problem() else {
        let is_own = |target: &&crate::config::Target| {
            id.kind == &LOCATIONS && (&target.project, target.scope) == (&id.project, id.scope)
        };
        let found =
            snapshot.config.targets.iter().find(is_own).and_then(|target| snapshot.found_locations(target));
        let note = match (found, estimate(state).filter(|bytes| *bytes > id.kind.least_billed_bytes as f64)) {
            (Some(found), _) if found.is_empty() => ": none found".into(),
            (Some(found), _) => format!(": {}", found.iter().join(", ")),
            (None, Some(bytes)) => format!(": first poll up to {}", human::binary_bytes(bytes)),
            (None, None) => String::new(),
        };
        return out.item(&styled(GOOD, "ok    "), &format!("{id}{note}"));
    };
    let lead = if id.kind.is_required { styled(BAD, "FAIL  ") } else { styled(WARNING, "warn  ") };
    out.item(&lead, &format!("{id}: {failure}"));
    if !failure.private_message().is_empty() {
        out.item(INDENT, &format!("Google says: {}", failure.private_message().split_whitespace().join(" ")));
    }
    out.setup_advice(INDENT, &SetupAdvice::of(failure, id, &state.billing_project, account));
}

fn locations(snapshot: &Snapshot<'_>) -> Vec<String> {
    let guessed = snapshot.guesses().filter(|(_, is_guess)| *is_guess).map(|(target, _)| {
        format!(
            "No dataset or job shows where {} works, so US is a guess. Give its locations.",
            target.project
        )
    });
    let listed = snapshot.config.targets.iter().filter(|target| !target.locations.is_empty()).filter_map(|target| {
        let is_same = |id: &&SourceId| id.kind.view().is_some() && (&id.project, id.scope) == (&target.project, target.scope);
        let watched: BTreeSet<&Location> = snapshot.sources.keys().filter(is_same).filter_map(|id| id.location.as_ref()).collect();
        let found = snapshot.found_locations(target).filter(|found| !found.is_empty() && *found != watched)?;
        Some(format!(
            "{} is watched in {}, but its datasets and jobs are in {}. A location that is not watched reads as \
             idle, and US does not include us-central1 or any other region. Leave `locations` out to watch them all.",
            target.source(&LOCATIONS, None).target(),
            watched.iter().join(", "),
            found.iter().join(", ")
        ))
    });
    guessed.chain(listed).unique().collect()
}

fn reservations(snapshot: &Snapshot<'_>) -> Vec<String> {
    let owners = snapshot
        .sources
        .keys()
        .filter(|id| id.kind == &RESERVATIONS)
        .map(|id| &id.project)
        .unique()
        .join(", ");
    let scopes = || snapshot.config.targets.iter().map(|target| target.scope);
    let advice = match scopes().filter(|scope| snapshot.config.reads(&JOBS_TIMELINE, *scope)).max() {
        _ if owners.is_empty() => return Vec::new(),
        Some(Scope::Organization) => return Vec::new(),
        Some(_) => {
            "Only the watched projects' share of their slots is seen. If others use them too, watch the \
            organization, with `sources: {jobs_timeline: true}`."
        }
        None => "Their queues are seen, but their slots need `sources: {jobs_timeline: true}`.",
    };
    vec![format!("Jobs run in reservations of {owners}. {advice}")]
}

/// A quota that is refusing jobs is likely to be refusing calls too.
fn unlogged(snapshot: &Snapshot<'_>) -> Vec<String> {
    let refusing =
        snapshot.probed().filter(|reading| !reading.errors.is_empty()).map(|reading| reading.quota);
    let advice = refusing.filter_map(|quota| {
        let log = quota.logged_in.filter(|log| !snapshot.config.reads(log, Scope::Project))?;
        Some(format!(
            "{} is refusing jobs now. The API calls that it refuses leave no job; set `sources: {{{}: true}}` to \
             see them and their callers.",
            quota.id, log.name
        ))
    });
    advice.unique().collect()
}

/// Priced by the series that each project has just returned.
fn monitoring_price(snapshot: &Snapshot<'_>) -> Option<String> {
    let states = snapshot.sources.iter().filter(|(id, _)| id.kind == &MONITORING).map(|(_, state)| state);
    let series: usize =
        states.map(|state| state.get().map_or(LEAST_CHARGED_SERIES, Monitored::charged_series)).sum();
    let price = monitoring::monthly_price(series, snapshot.config.poll.regular_interval());
    let is_wide = snapshot.config.targets.iter().any(|target| target.scope != Scope::Project);
    let more = if is_wide { ", and about as much for each project that uses the Write API" } else { "" };
    (series > 0).then(|| format!("Cloud Monitoring, ${price:.2} a month before its free tier{more}"))
}

/// A query quota refuses a query on its estimate, which for these views is far above the bill.
async fn estimates(scheduler: &Scheduler) -> Vec<String> {
    let snapshot = scheduler.snapshot();
    let mut largest: BTreeMap<&ProjectId, f64> = BTreeMap::new();
    for (state, bytes) in snapshot.sources.values().filter_map(|state| Some((state, estimate(state)?))) {
        largest.entry(&state.billing_project).and_modify(|known| *known = known.max(bytes)).or_insert(bytes);
    }
    let mut warnings = Vec::new();
    for (project, bytes) in largest {
        let id =
            SourceId { kind: &CLOUD_QUOTAS, project: project.clone(), scope: Scope::Project, location: None };
        let read = match snapshot.config.reads(&CLOUD_QUOTAS, Scope::Project) {
            true => scheduler.read_once(id).await.data,
            false => None,
        };
        let published = read.as_deref().and_then(|data| data.get::<PublishedLimits>());
        let published: Vec<_> = published.iter().flat_map(|limits| limits.0.values().flatten()).collect();
        let quotas =
            ["query_usage_per_day", "query_usage_per_user_per_day"].into_iter().filter_map(catalogue::by_id);
        for quota in quotas {
            let (settings, subject) =
                (snapshot.config.policy.for_quota(Some(quota)), SubjectRef::area(project.name(), None));
            let limit = judge::limit::in_force(quota, subject, &settings, &published).value;
            warnings.extend(limit.filter(|limit| bytes >= limit * NEAR_THE_LIMIT).map(|limit| {
                let [bytes, limit] = [bytes, limit].map(human::binary_bytes);
                format!(
                    "BigQuery's estimate for one poll is {bytes}, and {} in {project} is {limit}. That quota refuses a \
                     query on its estimate, although the bill is far lower. Raise it, or set another billing_project.",
                    quota.id
                )
            }));
        }
    }
    warnings
}

fn billing(snapshot: &Snapshot<'_>) -> Vec<String> {
    let targets = &snapshot.config.targets;
    let watched: BTreeSet<&ProjectId> = targets.iter().map(|target| &target.project).collect();
    let paying: BTreeSet<&ProjectId> = targets.iter().map(|target| &target.billing_project).collect();
    let both = paying.intersection(&watched).join(", ");
    let shut_out = (!both.is_empty()).then(|| {
        format!(
            "The billing project is itself watched ({both}): if its query quota is spent or its queue is full, \
             the exporter is shut out too. Set billing_project to a project outside the targets."
        )
    });
    let is_too_low = snapshot.budget.allowed < snapshot.budget.floor;
    let slowed =
        is_too_low.then(|| "The budget is below the floor, so even calm polls will be slowed.".into());
    shut_out.into_iter().chain(slowed).collect()
}
