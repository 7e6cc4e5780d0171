//! The quota error that all Google Cloud APIs share, which names its service and its limit.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::reasons::Retry;

/// The services that a BigQuery pipeline most often calls.
const TITLES: [(&str, &str); 14] = [
    ("aiplatform", "Vertex AI"),
    ("analyticshub", "BigQuery sharing"),
    ("bigquery", "BigQuery"),
    ("bigqueryconnection", "the BigQuery Connection API"),
    ("bigquerydatatransfer", "the BigQuery Data Transfer Service"),
    ("bigqueryreservation", "the BigQuery Reservation API"),
    ("bigquerystorage", "the BigQuery Storage API"),
    ("cloudkms", "Cloud KMS"),
    ("cloudresourcemanager", "Resource Manager"),
    ("compute", "Compute Engine"),
    ("logging", "Cloud Logging"),
    ("monitoring", "Cloud Monitoring"),
    ("sheets", "Google Sheets"),
    ("storage", "Cloud Storage"),
];

/// Each has the groups `service` and `limit`, either of which a terminal may have broken.
static FORMS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [
        r#"(?:['"][^'"]+['"]\s*and\s*)?limit\s*['"](?<limit>[^'"]+)['"]\s*of\s*service\s*['"](?<service>[a-z0-9.\n-]+)['"]"#,
        r"[Qq]uota\s*exceeded\s*for\s*(?<service>[a-z0-9-]+\.googleapis\.com)/(?<limit>[a-zA-Z0-9_/]+)",
    ]
    .map(|source| Regex::new(source).expect("the pattern is valid"))
});

/// Google's names are far shorter, so anything longer is some other text.
const MAX_NAME_BYTES: usize = 200;

pub struct ServiceQuota {
    /// As in `sheets.googleapis.com`.
    pub service: String,
    pub limit: String,
}

impl ServiceQuota {
    /// The last one in `text`.
    pub fn find(text: &str) -> Option<Self> {
        FORMS.iter().flat_map(|form| form.captures_iter(text)).filter_map(|groups| Self::of(&groups)).last()
    }

    /// Cuts out the names of other services' quotas, which can read like BigQuery's.
    pub fn without_foreign(text: &str) -> String {
        let keep_ours = |groups: &Captures<'_>| match Self::of(groups) {
            Some(quota) if !quota.is_bigquery() => String::new(),
            _ => groups[0].to_owned(),
        };
        FORMS.iter().fold(text.to_owned(), |text, form| form.replace_all(&text, keep_ours).into_owned())
    }

    fn of(groups: &Captures<'_>) -> Option<Self> {
        let (service, limit) = (groups["service"].replace('\n', ""), groups["limit"].replace('\n', " "));
        let is_googles =
            service.ends_with(".googleapis.com") && service.len().max(limit.len()) <= MAX_NAME_BYTES;
        is_googles.then_some(Self { service, limit })
    }

    fn short_name(&self) -> &str {
        self.service.trim_end_matches(".googleapis.com")
    }

    /// Whether the catalogue covers this service.
    pub fn is_bigquery(&self) -> bool {
        matches!(self.short_name(), "bigquery" | "bigquerystorage")
    }

    pub fn title(&self) -> &str {
        TITLES.iter().find(|(name, _)| *name == self.short_name()).map_or(&self.service, |(_, title)| title)
    }

    /// Only the limit's name tells how soon it refills.
    pub fn retry(&self) -> Retry {
        let name = self.limit.to_lowercase().replace(|c: char| !c.is_ascii_alphabetic(), "");
        let says = |periods: &[&str]| periods.iter().any(|period| name.contains(period));
        if says(&["perday", "daily"]) {
            Retry::AfterMidnight
        } else if says(&["perminute", "persecond", "qps", "qpm"]) || self.limit.ends_with("100s") {
            Retry::WithBackoff
        } else {
            Retry::Unknown
        }
    }
}
