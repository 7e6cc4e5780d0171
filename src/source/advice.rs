//! What an operator can do about a source that fails.

use super::SourceId;
use super::audit_log::LogView;
use crate::google::Failure;
use crate::google::rest::Api;
use crate::name::{ProjectId, Scope, is_service_account};

pub const GET_CREDENTIALS: &str = "Run `gcloud auth application-default login`, or set \
    GOOGLE_APPLICATION_CREDENTIALS to a key file, or attach a service account to the workload.";

/// A sentence that says what to change, and the `gcloud` command for it where there is one.
#[derive(Clone)]
pub struct SetupAdvice {
    pub advice: String,
    pub command: Option<String>,
}

fn member(account: Option<&str>) -> String {
    match account {
        Some(name) if is_service_account(name) => format!("serviceAccount:{name}"),
        Some(name) => format!("user:{name}"),
        None => "serviceAccount:EMAIL".into(),
    }
}

impl SetupAdvice {
    fn advice(advice: impl Into<String>) -> Self {
        Self { advice: advice.into(), command: None }
    }

    fn grant_on_view(view: &LogView, account: Option<&str>) -> Self {
        let (role, member) = ("roles/logging.viewAccessor", member(account));
        let LogView { project, location, bucket, name } = view;
        Self {
            advice: format!("Grant {role} on the log view {view}."),
            command: Some(format!(
                "gcloud logging views add-iam-policy-binding {name} --project={project} --location={location} \
                 --bucket={bucket} --member={member} --role={role}"
            )),
        }
    }

    fn grant(role: &str, project: &ProjectId, scope: Scope, account: Option<&str>) -> Self {
        let member = member(account);
        let (group, resource, holder) = match scope {
            Scope::Project => ("projects", project.name().as_ref(), String::new()),
            Scope::Folder => ("resource-manager folders", "FOLDER_ID", "the folder of ".into()),
            Scope::Organization => ("organizations", "ORGANIZATION_ID", "the organization of ".into()),
        };
        Self {
            advice: format!("Grant {role} on {holder}{project}."),
            command: Some(format!(
                "gcloud {group} add-iam-policy-binding {resource} --member={member} --role={role}"
            )),
        }
    }

    /// `account` is the one that the exporter runs as, if that is known and may be shown.
    pub fn of(failure: &Failure, source: &SourceId, billing: &ProjectId, account: Option<&str>) -> Self {
        let says = |phrase: &str| failure.private_message().contains(phrase);
        let (api, role) = (source.kind.api.host(), source.kind.role);
        let caller = if source.kind.is_billed() { billing } else { &source.project };
        let view = failure.resource().and_then(|name| name.parse::<LogView>().ok());
        match failure.reason.as_str() {
            Failure::CREDENTIALS => Self::advice(GET_CREDENTIALS),
            Failure::NETWORK | Failure::BAD_RESPONSE => Self::advice(
                "Check the route to Google's API, and HTTPS_PROXY and SSL_CERT_FILE if a proxy is on it.",
            ),
            Failure::DEADLINE if source.kind.api == Api::Logging => Self::advice(
                "Raise poll.timeout, or give the target a log_view of a bucket that holds only BigQuery's audit logs.",
            ),
            Failure::DEADLINE => {
                Self::advice("Raise poll.timeout, or set a billing_project whose query queue is not full.")
            }
            Failure::TOO_LARGE => {
                Self::advice("Even two hours are too much for one read. Watch folders or projects instead.")
            }
            Failure::PANIC => Self::advice(
                "The log says where. Without CA certificates, install them; otherwise report a bug.",
            ),
            reason if reason == "ACCESS_TOKEN_SCOPE_INSUFFICIENT" || says("authentication scopes") => Self {
                advice:
                    "The token lacks an OAuth scope, which no role can make up for. Give the VM, node pool \
                         or login the scope cloud-platform."
                        .into(),
                command: Some(
                    "gcloud compute instances set-service-account VM --scopes=cloud-platform".into(),
                ),
            },
            reason
                if matches!(reason, "billingNotEnabled" | "BILLING_DISABLED")
                    || [
                        "illing has not been enabled",
                        "illing to be enabled",
                        "illing is disabled",
                        "illing account",
                    ]
                    .into_iter()
                    .any(says) =>
            {
                Self {
                    advice: format!("Enable billing for {caller}."),
                    command: Some(format!(
                        "gcloud billing projects link {caller} --billing-account=ACCOUNT_ID"
                    )),
                }
            }
            _ if says("requires a quota project") => Self {
                advice: "A user login needs a quota project for this API.".into(),
                command: Some(format!("gcloud auth application-default set-quota-project {billing}")),
            },
            _ if says("serviceusage.services.use") => {
                Self::grant("roles/serviceusage.serviceUsageConsumer", billing, Scope::Project, account)
            }
            _ if says("VPC Service Controls") => {
                Self::advice("Let the exporter into the project's VPC Service Controls perimeter.")
            }
            "accessNotConfigured" | "SERVICE_DISABLED" => Self {
                advice: format!(
                    "Enable {api} in {caller}, and in the credentials' own project if that differs."
                ),
                command: Some(format!("gcloud services enable {api} --project={caller}")),
            },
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
                Self::grant("roles/bigquery.jobUser", billing, Scope::Project, account)
            }
            reason if reason == "accessDenied" || failure.status() == Some(403) => match view {
                Some(view) => Self::grant_on_view(&view, account),
                None => Self::grant(role, &source.project, source.scope, account),
            },
            _ if failure.is_not_found() && view.is_some() => Self::advice(
                "Check the target's log_view: `gcloud logging views list` prints those of a bucket.",
            ),
            reason if reason == "notFound" || failure.is_not_found() || says("ocation") => {
                Self::advice("Check the project id and the location: `bq show DATASET` prints it.")
            }
            _ => Self::advice("Run `bigquery-quota-exporter check` to see Google's message."),
        }
    }
}
