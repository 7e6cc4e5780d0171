//! One entry of an audit log, in either of BigQuery's two formats.
//!
//! Entries carry SQL, schemas and IP addresses. Only the fields that are named here are decoded, and
//! the error message is dropped once it has been classified.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Call;
use crate::name::{Name, is_hidden_dataset};
use crate::source::ErrorNamer;

/// The two entries of one call are at most this many milliseconds apart.
const TWINS_WITHIN: i64 = 2000;
/// The status code that gRPC has for a spent quota. BigQuery's own refusals share theirs with access denials.
const RESOURCE_EXHAUSTED: i32 = 8;
/// An entry has no reason, so a refusal is known by how its message opens. A name cannot get there.
const REFUSALS: [&str; 4] =
    ["Exceeded rate limits", "Job exceeded rate limits", "Quota exceeded", "Custom quota exceeded"];

/// Each method's name in the REST reference, then how it ends in the new format and in the old.
const METHODS: [(&str, &str, &str); 12] = [
    ("tables.insert", "TableService.InsertTable", "tableservice.insert"),
    ("tables.patch", "TableService.PatchTable", "tableservice.patch"),
    ("tables.update", "TableService.UpdateTable", "tableservice.update"),
    ("tables.delete", "TableService.DeleteTable", "tableservice.delete"),
    ("datasets.insert", "DatasetService.InsertDataset", "datasetservice.insert"),
    ("datasets.patch", "DatasetService.PatchDataset", "datasetservice.patch"),
    ("datasets.update", "DatasetService.UpdateDataset", "datasetservice.update"),
    ("datasets.delete", "DatasetService.DeleteDataset", "datasetservice.delete"),
    ("datasets.undelete", "DatasetService.UndeleteDataset", "datasetservice.undelete"),
    ("jobs.insert", "JobService.InsertJob", "jobservice.insert"),
    ("jobs.query", "JobService.Query", "jobservice.query"),
    ("tabledata.list", "TableDataService.List", "tabledataservice.list"),
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    timestamp: Timestamp,
    #[serde(default)]
    insert_id: String,
    #[serde(default)]
    resource: Resource,
    #[serde(default)]
    proto_payload: Payload,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resource {
    labels: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Labels {
    project_id: Option<Name>,
    location: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Payload {
    method_name: String,
    resource_name: String,
    status: Status,
    authentication_info: Caller,
    metadata: Metadata,
    service_data: ServiceData,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: i32,
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Caller {
    principal_email: Option<Name>,
    principal_subject: Option<Name>,
}

/// The events of the new format that prove a job to exist.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    job_change: Option<IgnoredAny>,
    job_insertion: Option<IgnoredAny>,
}

/// The requests and responses of the old format.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ServiceData {
    #[serde(alias = "tableInsertRequest", alias = "datasetInsertRequest")]
    job_insert_request: Message,
    #[serde(alias = "jobQueryResponse")]
    job_insert_response: Message,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    #[serde(alias = "job")]
    resource: Named,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    #[serde(rename = "jobName", alias = "tableName", alias = "datasetName")]
    name: Reference,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reference {
    job_id: Option<IgnoredAny>,
    location: Option<String>,
    dataset_id: Option<String>,
    table_id: Option<String>,
}

/// One call at one moment.
pub struct Event {
    pub call: Call,
    pub milliseconds: i64,
    is_old_format: bool,
}

impl Entry {
    /// Google says that entries which agree in this are duplicates.
    pub fn identity(&self) -> (Option<&Name>, Timestamp, &str) {
        (self.resource.labels.project_id.as_ref(), self.timestamp, &self.insert_id)
    }

    /// The call, if a quota refused it and it left no job.
    pub fn refusal(&self, name_error: ErrorNamer) -> Option<Event> {
        let Payload { status, metadata, service_data, .. } = &self.proto_payload;
        let job_id = service_data.job_insert_response.resource.name.job_id;
        let has_job = metadata.job_change.or(metadata.job_insertion).or(job_id).is_some();
        let is_refused = status.code == RESOURCE_EXHAUSTED
            || status.code != 0 && REFUSALS.iter().any(|opening| status.message.starts_with(opening));
        if has_job || !is_refused {
            return None;
        }
        self.event(Some(name_error("quotaExceeded", "", &status.message)?))
    }

    /// The call, if it changed a table. Only the new format is taken, so that none counts twice.
    pub fn update(&self) -> Option<Event> {
        self.event(None).filter(|Event { call, is_old_format, .. }| {
            let is_update = matches!(&*call.method, "tables.insert" | "tables.patch" | "tables.update");
            is_update && call.table.is_some() && !is_old_format && self.proto_payload.status.code == 0
        })
    }

    fn event(&self, refused_by: Option<&'static str>) -> Option<Event> {
        let Payload { method_name, resource_name, authentication_info: caller, service_data, .. } =
            &self.proto_payload;
        let (method, _, old) =
            METHODS.iter().find(|(_, new, old)| method_name.ends_with(new) || method_name == old)?;
        // The old format names what is to be created only in the request.
        let (labels, requested) = (&self.resource.labels, &service_data.job_insert_request.resource.name);
        let (dataset, table) = match resource_name.split('/').collect::<Vec<_>>()[..] {
            [_, _, "datasets", dataset, "tables", table] => (Some(dataset), table.split('$').next()),
            [_, _, "datasets", dataset, ..] => (Some(dataset), requested.table_id.as_deref()),
            _ => (requested.dataset_id.as_deref(), None),
        };
        let dataset = dataset.filter(|dataset| !is_hidden_dataset(dataset));
        let call = Call {
            refused_by,
            project: labels.project_id.clone()?,
            user: caller.principal_email.as_ref().or(caller.principal_subject.as_ref()).cloned(),
            location: labels.location.iter().chain(&requested.location).find_map(|name| name.parse().ok()),
            dataset: dataset.map(Name::new),
            table: dataset.and(table).map(Name::new),
            method: Name::new(method),
        };
        Some(Event { call, milliseconds: self.timestamp.as_millisecond(), is_old_format: method_name == old })
    }
}

/// Keeps one event of each call that is logged in both formats. No field joins the two, so they
/// are paired by quota, caller, table and time.
pub fn without_twins(mut events: Vec<Event>) -> Vec<Event> {
    events.sort_by_key(|event| event.milliseconds);
    let (old, mut kept): (Vec<Event>, Vec<Event>) = events.into_iter().partition(|event| event.is_old_format);
    let key = |Event { call, milliseconds, .. }: &Event, shift: i64, position: usize| {
        (call.refused_by, call.project.clone(), call.user.clone(), milliseconds + shift, position)
    };
    let mut unpaired: BTreeMap<_, usize> =
        kept.iter().enumerate().map(|(position, event)| (key(event, 0, position), position)).collect();
    for event in old {
        let agree =
            |own: &Option<Name>, other: &Option<Name>| own.is_none() || other.is_none() || own == other;
        let mut near = unpaired.range(key(&event, -TWINS_WITHIN, 0)..=key(&event, TWINS_WITHIN, usize::MAX));
        let twin = near.find(|(_, position)| {
            let (own, other) = (&event.call, &kept[**position].call);
            agree(&own.dataset, &other.dataset) && agree(&own.table, &other.table)
        });
        match twin.map(|(key, _)| key.clone()).and_then(|key| unpaired.remove(&key)) {
            Some(position) => {
                let location = &mut kept[position].call.location;
                *location = location.take().or(event.call.location);
            }
            None => kept.push(event),
        }
    }
    kept
}
