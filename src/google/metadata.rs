//! BigQuery's free metadata calls. The client's own types fail on `RANGE` columns and on
//! projects without datasets, and lack `numPartitions`.

use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::time::{Instant, sleep_until};

use super::transport::{Int64, url};
use super::{Failure, Google};
use crate::name::{Location, Name, ProjectId, TableId};

/// 40 a second, well inside the 100 that Google allows each user and method.
const TABLE_LOOKUP_GAP: Duration = Duration::from_millis(25);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partitioning {
    None,
    /// By a time or integer column.
    Column,
    IngestionTime,
}

#[derive(Clone, Copy, Debug)]
pub struct TableFacts {
    pub partitioning: Partitioning,
    pub partitions: Option<f64>,
    pub leaf_columns: f64,
}

pub struct Listing {
    pub datasets: Vec<Dataset>,
    /// Their datasets, if any, are left out.
    pub unreachable: Vec<Location>,
}

pub struct Dataset {
    pub id: Name,
    pub location: Option<Location>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Table {
    #[serde(default)]
    schema: Field,
    time_partitioning: Option<TimePartitioning>,
    range_partitioning: Option<IgnoredAny>,
    num_partitions: Option<Int64>,
    /// Required, so that some other JSON is not taken for an unpartitioned table.
    #[serde(rename = "tableReference")]
    _reference: IgnoredAny,
}

#[derive(Deserialize)]
struct TimePartitioning {
    field: Option<String>,
}

#[derive(Default, Deserialize)]
struct Field {
    #[serde(default)]
    fields: Vec<Field>,
}

impl Field {
    fn leaves(&self) -> usize {
        self.fields.iter().map(|field| field.leaves().max(1)).sum()
    }
}

#[derive(Deserialize)]
struct DatasetPage {
    #[serde(default)]
    datasets: Vec<ListedDataset>,
    #[serde(default)]
    unreachable: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedDataset {
    dataset_reference: DatasetReference,
    #[serde(default)]
    location: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DatasetReference {
    dataset_id: Name,
}

impl Google {
    /// `None` if the table is gone.
    pub async fn table_facts(&self, id: &TableId) -> Result<Option<TableFacts>, Failure> {
        {
            let mut next = self.next_table_lookup.lock().await;
            sleep_until(*next).await;
            *next = Instant::now() + TABLE_LOOKUP_GAP;
        }
        let path = ["bigquery", "v2", "projects", &id.project, "datasets", &id.dataset, "tables", &id.table];
        let table: Table = match self.get(&url(&self.endpoints.bigquery, &path, &[])).await {
            Err(failure) if failure.is_not_found() => return Ok(None),
            reply => reply?,
        };
        let partitioning = match (table.time_partitioning, table.range_partitioning) {
            (None, None) => Partitioning::None,
            (Some(time), _) if time.field.as_ref().is_none_or(|f| f.starts_with("_PARTITION")) => {
                Partitioning::IngestionTime
            }
            _ => Partitioning::Column,
        };
        Ok(Some(TableFacts {
            partitioning,
            partitions: table.num_partitions.map(|count| count.0 as f64),
            leaf_columns: table.schema.leaves() as f64,
        }))
    }

    pub async fn list_datasets(&self, project: &ProjectId) -> Result<Listing, Failure> {
        let path = ["bigquery", "v2", "projects", project.name(), "datasets"];
        let first = url(&self.endpoints.bigquery, &path, &[("maxResults", "1000")]);
        let pages: Vec<DatasetPage> = self.list(&first).await?;
        let unreachable = pages.iter().flat_map(|page| &page.unreachable);
        let unreachable = unreachable.filter_map(|location| location.parse().ok()).collect();
        let datasets = pages.into_iter().flat_map(|page| page.datasets).map(|dataset| Dataset {
            id: dataset.dataset_reference.dataset_id,
            location: dataset.location.parse().ok(),
        });
        Ok(Listing { datasets: datasets.collect(), unreachable })
    }
}
