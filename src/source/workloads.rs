//! The DAGs, models and schedules behind the jobs of a few subjects, from the labels in JOBS.
//!
//! Labels and job ids are wide columns, so this is a query of its own, made only when a subject
//! needs explaining. It is the query of the `jobs` source, run on the labelled jobs.

use foldhash::HashMap;
use itertools::Itertools;

use super::jobs::JOBS;
use super::ledger::{Key, Ledger, State};
use super::view::{self, Resolution};
use super::{Cadence, Data, Kind, Poll, Requests};
use crate::google::Failure;
use crate::google::query::Parameter;
use crate::job::Job;
use crate::name::Name;

pub static WORKLOADS: Kind = Kind {
    name: "workloads",
    is_required: false,
    cadence: Cadence::OnDemand,
    read: |poll| Box::pin(async move { read(poll).await.into() }),
    ..JOBS
};

/// A workload's prefix, and the labels whose values follow it, joined by dots. The first that a job has wins.
const PRODUCTS: [(&str, &[&str]); 6] = [
    ("airflow", &["airflow-dag", "airflow-task"]),
    ("airflow", &["airflow-dag"]),
    ("dbt", &["node_id"]),
    ("dataform", &["dataform_workflow_execution_action_id_name"]),
    ("scheduled_query", &["dts_config_id"]),
    ("looker_studio", &["looker_studio_report_id"]),
];

/// These labels are new on every run, so they name the product and no more.
const RUN_LABELS: [(&str, &str); 6] = [
    ("dbt", "dbt_invocation_id"),
    ("dataform", "dataform_workflow_execution_id"),
    ("dataflow", "beam_job_id"),
    ("dataproc", "dataproc_job_id"),
    ("sqlmesh", "sqlmesh_plan"),
    ("looker", "looker-context-instance_slug"),
];

pub struct Workloads {
    /// The tables and projects whose jobs were read.
    pub covers: Requests,
    pub ledger: Ledger<Job>,
    /// The id of a late job of each entry, with its bucket.
    pub samples: HashMap<Job, (i64, Name)>,
}

impl Data for Workloads {}

/// The SQL expressions that each give a workload's name or NULL. The configuration allows only
/// letters, digits, hyphens and underscores in `keys`.
fn names(keys: &[String]) -> String {
    let value = |key: &str| format!("REGEXP_EXTRACT(label_text, r',{key}=([^,]+)')");
    let named = |prefix: &str, keys: &[&str]| {
        format!("CONCAT('{prefix}:', {})", keys.iter().map(|key| value(key)).join(", '.', "))
    };
    let is_run_label = |key: &&String| RUN_LABELS.iter().any(|(_, label)| label == key);
    let configured = keys.iter().filter(|key| !is_run_label(key)).map(|key| named(key, &[key]));
    let products = PRODUCTS.iter().map(|(prefix, keys)| named(prefix, keys));
    let runs =
        RUN_LABELS.iter().map(|(product, key)| format!("IF({} IS NULL, NULL, '{product}')", value(key)));
    configured.chain(products).chain(runs).join(", ")
}

async fn read(poll: Poll) -> Result<Workloads, Failure> {
    let (covers, mut samples) = (poll.requests.clone(), HashMap::<Job, (i64, Name)>::default());
    if covers == Requests::default() && !poll.is_check {
        return Ok(Workloads {
            covers,
            ledger: Ledger::open(poll.range, State::new(poll.as_of(), 0, 0)),
            samples,
        });
    }
    let labelled = include_str!("workloads.sql")
        .replace("{labelled_view}", &view::path(&poll, "JOBS"))
        .replace("{names}", &names(&poll.settings.workload_labels));
    let template =
        Job::SQL.replace("{view}", &labelled).replace("{workload}", "workload").replace("{job_id}", "job_id");
    let mut query = view::query::<Job>(&poll, &template, Resolution::of_poll::<Job>(&poll));
    query.parameters.extend([
        ("tables", Parameter::Strings(covers.tables.iter().map(ToString::to_string).collect())),
        ("projects", Parameter::Strings(covers.projects.iter().map(ToString::to_string).collect())),
    ]);
    let ledger = view::ledger::<Job>(&poll, &query, |job, point, row| {
        if samples.get(job).is_none_or(|(at, _)| *at < point.at())
            && let Ok(Some(id)) = row.name("job_sample")
        {
            samples.insert(job.clone(), (point.at(), id));
        }
    });
    Ok(Workloads { covers, ledger: ledger.await?, samples })
}
