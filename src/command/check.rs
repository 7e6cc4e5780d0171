//! `check`: finds every mistake that can be found without a billed query.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use futures_util::{StreamExt, stream};

use super::setup::Setup;
use super::terminal::{BAD, Document, GOOD, WARNING, styled};
use crate::google::Failure;
use crate::google::metadata::Dataset;
use crate::human;
use crate::name::{Location, ProjectId, Scope, TableId};
use crate::quota::errors::classify;
use crate::schedule::budget;
use crate::schedule::wanted::{Wanted, wanted};
use crate::source::fix::{ANY_MEMBER, Fix, GET_CREDENTIALS};
use crate::source::ledger::Range;
use crate::source::{Meter, QUOTA_SERVICES, Scan, SourceId, SourceKind, Upstream, locations_of, monitoring};

const PROBES_AT_ONCE: usize = 3;
const INDENT: &str = "      ";
/// `tables.get` on a name that does not exist gives 404 with permission, and 403 without.
const NO_SUCH_NAME: &str = "bigquery_quota_exporter_probe";

type Datasets = BTreeMap<ProjectId, Result<Vec<Dataset>, Failure>>;

#[derive(Default)]
struct Probed {
    note: Option<String>,
    /// Whom BigQuery took the caller for.
    user: Option<String>,
}

pub async fn run(setup: Setup) -> anyhow::Result<ExitCode> {
    let upstream = setup.upstream();
    let identity =
        upstream.principal().await.map_err(|failure| anyhow::anyhow!("{failure}. {GET_CREDENTIALS}"))?;
    let mut datasets = Datasets::new();
    for project in setup.config.targets.iter().map(|target| &target.project).collect::<BTreeSet<_>>() {
        datasets.insert(project.clone(), upstream.datasets(project).await.map(|listing| listing.datasets));
    }
    let sources = wanted(&setup.config, |project| Some(found(&datasets, project)));
    let probes = sources.iter().map(|(id, billing)| probe(&setup, &*upstream, &datasets, id, billing));
    let results: Vec<Result<Probed, Failure>> = stream::iter(probes).buffered(PROBES_AT_ONCE).collect().await;

    let identity = results.iter().flatten().find_map(|probed| probed.user.clone()).or(identity);
    let member = identity.as_ref().map_or(ANY_MEMBER.into(), |name| {
        format!("{}:{name}", if name.ends_with(".gserviceaccount.com") { "serviceAccount" } else { "user" })
    });
    let mut out = Document::default();
    out.heading(if setup.process.is_demo { "Setup (demo: synthetic data)" } else { "Setup" });
    out.item(&styled(GOOD, "ok    "), "the configuration is valid");
    out.item(
        &styled(GOOD, "ok    "),
        &format!(
            "running as {}",
            identity.as_deref().unwrap_or("an identity that the credentials do not name")
        ),
    );

    out.heading("Sources");
    let mut failing_views = 0;
    for ((id, billing), result) in sources.iter().zip(&results) {
        match result {
            Ok(Probed { note: Some(note), .. }) => {
                out.item(&styled(GOOD, "ok    "), &format!("{id}: {note}"))
            }
            Ok(_) => out.item(&styled(GOOD, "ok    "), &id.to_string()),
            Err(failure) => {
                failing_views += usize::from(id.kind.is_view());
                let lead = if id.kind.is_view() { styled(BAD, "FAIL  ") } else { styled(WARNING, "warn  ") };
                out.item(&lead, &format!("{id}: {failure}"));
                if !failure.private_message().is_empty() {
                    let said: Vec<&str> = failure.private_message().split_whitespace().collect();
                    out.item(INDENT, &format!("Google says: {}", said.join(" ")));
                }
                out.fix(INDENT, &Fix::of(failure, id, billing, &member));
            }
        }
    }
    let warnings = warnings(&setup, &sources, &datasets);
    if !warnings.is_empty() {
        out.heading("Worth knowing");
        warnings.iter().for_each(|warning| out.item(&styled(WARNING, "warn  "), warning));
    }

    out.heading(&match failing_views {
        0 => "Every required source can be read. Nothing was billed.".to_owned(),
        count => format!("Required sources that would fail: {count}. Nothing was billed."),
    });
    out.heading(&format!("Cost, at ${} a TiB", human::DOLLARS_PER_TIB));
    out.item("Floor:   ", &human::daily_cost(budget::daily_floor(&setup.config, sources.keys())));
    out.item("Budget:  ", &human::daily_cost(budget::daily_budget(&setup.config.poll, sources.keys())));
    out.print().map(|()| u8::from(failing_views > 0).into())
}

fn found(datasets: &Datasets, project: &ProjectId) -> BTreeSet<Location> {
    datasets.get(project).and_then(|listed| listed.as_deref().ok()).map(locations_of).unwrap_or_default()
}

async fn probe(
    setup: &Setup,
    upstream: &dyn Upstream,
    datasets: &Datasets,
    id: &SourceId,
    billing_project: &ProjectId,
) -> Result<Probed, Failure> {
    let (now, peak, project) = (setup.clock.now().wall, setup.config.policy.peak, &id.project);
    if let Some(location) = &id.location {
        let (range, label, meter) = (Range::COLD, classify::label, &Meter::default());
        let dry_run = upstream
            .rehearse(&Scan { source: id, location, billing_project, range, peak, now, label, meter })
            .await?;
        let large = dry_run.bytes.filter(|bytes| *bytes > id.kind.least_billed_bytes());
        let note = large.map(|bytes| format!("first poll up to {}", human::binary_bytes(bytes as f64)));
        return Ok(Probed { note, user: dry_run.user });
    }
    let listed =
        || datasets.get(project).map_or(Ok(&[][..]), |listed| listed.as_deref().map_err(Failure::clone));
    match id.kind {
        SourceKind::Tables => {
            let dataset = listed()?.first().map_or(NO_SUCH_NAME.into(), |dataset| dataset.id.clone());
            upstream
                .table(&TableId { project: project.name().clone(), dataset, table: NO_SUCH_NAME.into() })
                .await?;
        }
        SourceKind::CloudQuotas => drop(upstream.limits(project, QUOTA_SERVICES[0]).await?),
        SourceKind::Monitoring => monitoring::probe(upstream, project, now).await?,
        _ => {
            let locations = locations_of(listed()?);
            return Ok(Probed {
                note: Some(if locations.is_empty() { "none found".into() } else { names(&locations) }),
                user: None,
            });
        }
    }
    Ok(Probed::default())
}

fn names<'a>(locations: impl IntoIterator<Item = &'a Location>) -> String {
    locations.into_iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

fn warnings(setup: &Setup, sources: &Wanted, datasets: &Datasets) -> Vec<String> {
    let mut warnings = Vec::new();
    let targets = &setup.config.targets;
    let projects: BTreeSet<&ProjectId> = targets
        .iter()
        .filter(|target| target.scope == Scope::Project)
        .map(|target| &target.project)
        .collect();
    for project in projects {
        let found = found(datasets, project);
        let views = sources.keys().filter(|id| id.project == *project);
        let watched: BTreeSet<Location> = views.filter_map(|id| id.location.clone()).collect();
        if found.is_empty() && sources.contains_key(&SourceId::of_project(SourceKind::Locations, project)) {
            warnings.push(format!(
                "No dataset shows where {project} works, so US is a guess. Give its locations."
            ));
        } else if !found.is_empty() && watched != found {
            warnings.push(format!(
                "{project} is watched in {}, but its datasets are in {}. A wrong location reads as an idle \
                 project, and US does not include us-central1 or any other region.",
                names(&watched),
                names(&found)
            ));
        }
    }
    let watched: BTreeSet<&ProjectId> = targets.iter().map(|target| &target.project).collect();
    let billing: BTreeSet<&ProjectId> = targets.iter().map(|target| &target.billing_project).collect();
    let both: Vec<String> = billing.intersection(&watched).map(ToString::to_string).collect();
    if !both.is_empty() {
        warnings.push(format!(
            "The billing project is itself watched ({}): if its query quota is spent or its queue is full, \
             the exporter is shut out too. Set billing_project to a project outside the targets.",
            both.join(", ")
        ));
    }
    let poll = &setup.config.poll;
    if budget::daily_budget(poll, sources.keys()) < budget::daily_floor(&setup.config, sources.keys()) {
        warnings
            .push("The budget is below the floor, so polls will be slower than poll.calm_interval.".into());
    }
    warnings
}
