//! What an operator can do about a source that fails.

use super::{SourceId, SourceKind};
use crate::google::Failure;
use crate::name::{ProjectId, Scope};

/// Stands for the exporter's identity where it is unknown or must not be shown.
pub const ANY_MEMBER: &str = "serviceAccount:EMAIL";
pub const GET_CREDENTIALS: &str = "Run `gcloud auth application-default login`, or set \
    GOOGLE_APPLICATION_CREDENTIALS to a key file, or attach a service account to the workload.";

pub struct Fix {
    pub advice: String,
    pub command: Option<String>,
}

impl Fix {
    fn advice(advice: impl Into<String>) -> Self {
        Self { advice: advice.into(), command: None }
    }

    fn grant(role: &str, project: &ProjectId, scope: Scope, member: &str) -> Self {
        let (group, resource, place) = match scope {
            Scope::Project => ("projects", project.name().as_ref(), String::new()),
            Scope::Folder => ("resource-manager folders", "FOLDER_ID", "the folder of ".into()),
            Scope::Organization => ("organizations", "ORGANIZATION_ID", "the organization of ".into()),
        };
        Self {
            advice: format!("Grant {role} on {place}{project}."),
            command: Some(format!(
                "gcloud {group} add-iam-policy-binding {resource} --member={member} --role={role}"
            )),
        }
    }

    pub fn of(failure: &Failure, source: &SourceId, billing: &ProjectId, member: &str) -> Self {
        let says = |phrase: &str| failure.private_message().contains(phrase);
        let (api, role) = match source.kind {
            SourceKind::Jobs | SourceKind::JobsTimeline => ("bigquery", "roles/bigquery.resourceViewer"),
            SourceKind::CloudQuotas => ("cloudquotas", "roles/cloudquotas.viewer"),
            SourceKind::Monitoring => ("monitoring", "roles/monitoring.viewer"),
            _ => ("bigquery", "roles/bigquery.metadataViewer"),
        };
        let caller = if source.kind.is_view() { billing } else { &source.project };
        match failure.reason.as_str() {
            Failure::CREDENTIALS => Self::advice(GET_CREDENTIALS),
            Failure::NETWORK | Failure::BAD_RESPONSE => Self::advice(
                "Check the route to Google's API, and HTTPS_PROXY and SSL_CERT_FILE if a proxy is on it.",
            ),
            Failure::DEADLINE => {
                Self::advice("Raise poll.timeout, or set a billing_project whose query queue is not full.")
            }
            Failure::TOO_LARGE => Self::advice("Watch folders or projects instead of one wide target."),
            Failure::PANIC => Self::advice(
                "The log says where. Without CA certificates, install them; otherwise report a bug.",
            ),
            _ if says("requires a quota project") => Self {
                advice: "A user login needs a quota project for this API.".into(),
                command: Some(format!("gcloud auth application-default set-quota-project {billing}")),
            },
            _ if says("serviceusage.services.use") => {
                Self::grant("roles/serviceusage.serviceUsageConsumer", billing, Scope::Project, member)
            }
            _ if says("VPC Service Controls") => {
                Self::advice("Let the exporter into the project's VPC Service Controls perimeter.")
            }
            "accessNotConfigured" | "SERVICE_DISABLED" => Self {
                advice: format!(
                    "Enable {api}.googleapis.com in {caller}, and in the credentials' own project if that differs."
                ),
                command: Some(format!("gcloud services enable {api}.googleapis.com --project={caller}")),
            },
            "billingNotEnabled" => Self::advice(format!("Enable billing for {caller}.")),
            _ if failure.is_spent_quota() => Self::advice(format!(
                "A quota of {caller} is spent. Raise it, or set a billing_project with quota of its own."
            )),
            _ if failure.status() == Some(401) => {
                Self::advice(format!("Google does not accept the credentials. {GET_CREDENTIALS}"))
            }
            _ if failure.is_transient() => {
                Self::advice("Google is busy or failing; the next poll tries again.")
            }
            _ if says("bigquery.jobs.create") => {
                Self::grant("roles/bigquery.jobUser", billing, Scope::Project, member)
            }
            reason if reason == "accessDenied" || failure.status() == Some(403) => {
                Self::grant(role, &source.project, source.scope, member)
            }
            reason if reason == "notFound" || failure.is_not_found() || says("ocation") => {
                Self::advice("Check the project id and the location: `bq show DATASET` prints it.")
            }
            _ => Self::advice("Run `bigquery-quota-exporter check` to see Google's message."),
        }
    }
}
