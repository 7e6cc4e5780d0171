//! The Cloud Quotas API, which knows the limits in force for a project.

use std::collections::HashMap;

use serde::Deserialize;

use super::transport::{Int64, url};
use super::{Failure, Google};
use crate::name::{Location, ProjectId};

#[derive(Clone, Debug)]
pub struct PublishedLimit {
    pub quota_id: String,
    pub metric: String,
    /// Empty if the limit applies everywhere.
    pub locations: Vec<Location>,
    /// In Google's unit for the metric. `None` is unlimited.
    pub value: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct QuotaInfos {
    #[serde(default)]
    quota_infos: Vec<QuotaInfo>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct QuotaInfo {
    quota_id: String,
    metric: String,
    dimensions_infos: Vec<DimensionsInfo>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DimensionsInfo {
    dimensions: HashMap<String, String>,
    applicable_locations: Vec<String>,
    details: Option<Details>,
}

#[derive(Deserialize)]
struct Details {
    /// Google's JSON leaves a zero out.
    #[serde(default)]
    value: Int64,
}

impl Google {
    /// Most specific first, as Google lists them.
    pub async fn published_limits(
        &self,
        project: &ProjectId,
        service: &str,
    ) -> Result<Vec<PublishedLimit>, Failure> {
        let path =
            ["v1", "projects", project.name(), "locations", "global", "services", service, "quotaInfos"];
        let first = url(&self.endpoints.cloud_quotas, &path, &[("pageSize", "200")]);
        let pages: Vec<QuotaInfos> = self.list(&first).await?;
        let mut limits = Vec::new();
        for info in pages.into_iter().flat_map(|page| page.quota_infos) {
            for entry in info.dimensions_infos {
                let Some(Details { value: Int64(value) }) = entry.details else { continue };
                let places = entry.dimensions.values().chain(&entry.applicable_locations);
                let locations: Vec<Location> = places.filter_map(|place| place.parse().ok()).collect();
                // An override for something other than a location does not speak for the project.
                if locations.is_empty() && !entry.dimensions.is_empty() {
                    continue;
                }
                limits.push(PublishedLimit {
                    quota_id: info.quota_id.clone(),
                    metric: info.metric.clone(),
                    locations,
                    value: (0..i64::MAX).contains(&value).then_some(value as f64),
                });
            }
        }
        Ok(limits)
    }
}
