//! Answers the sources' REST calls.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::iter::repeat_n;

use itertools::Itertools;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Demo;
use super::queries::job_id;
use crate::google::Failure;
use crate::google::rest::Request;
use crate::human::MIB;
use crate::time::{self, MINUTE, ceil};

/// Each query of `jobs.list` uses this many slots while it runs.
const SLOTS_OF_A_QUERY: i64 = 10;

/// The part of a table's description that gives it some columns.
pub fn schema(columns: usize) -> Value {
    json!({"fields": vec![json!({}); columns]})
}

impl Demo {
    pub(super) fn reply(&self, request: &Request, now: i64) -> Result<String, Failure> {
        let path: Vec<&str> =
            request.path.iter().map(String::as_str).skip_while(|segment| *segment != "projects").collect();
        if self.world.closed.iter().any(|(project, api)| *api == request.api && path.get(1) == Some(project))
        {
            return Err(Failure::refusal(Some(403), Some("PERMISSION_DENIED"), ""));
        }
        let reply = match path[..] {
            [_, project, "jobs"] => return Ok(self.job_list(project, request, now)),
            [_, project, "datasets"] => self.datasets(project),
            [_, _, "datasets", dataset, "tables", table] => self.table(&format!("{dataset}.{table}"), now),
            [_, project, .., service, "quotaInfos"] => self.quota_infos(project, service),
            [_, project, "timeSeries"] => self.time_series(project, request),
            [_, _, "locations", _, "reservations"] => self.reservations(),
            // Any other list is empty.
            _ => json!({}),
        };
        Ok(reply.to_string())
    }

    fn job_list(&self, project: &str, request: &Request, now: i64) -> String {
        let number = |name: &str| request.parameter(name).and_then(|text| text.parse::<i64>().ok());
        let wanted: Vec<&String> =
            request.parameters.iter().filter(|(name, _)| *name == "stateFilter").map(|(_, it)| it).collect();
        let is_wanted =
            |state: &str| wanted.is_empty() || wanted.iter().any(|it| it.eq_ignore_ascii_case(state));
        let first = number("minCreationTime").map_or(0, |at| ceil(at, 1000) / 1000);
        let end = number("maxCreationTime").map_or(now, |at| now.min(at / 1000)) + 1;
        // Without `allUsers` only the exporter's own jobs are listed, and the world has none.
        let is_listed = request.parameter("allUsers").is_some();
        let mut batches = Vec::new();
        for (index, jobs) in self.world.jobs.iter().enumerate() {
            if !is_listed || *jobs.project != *project {
                continue;
            }
            let first = if is_wanted("DONE") { first } else { first.max(now - jobs.waits - jobs.runs) };
            for (at, count) in jobs.batches(first - self.origin..end - self.origin) {
                let state = match now - self.origin - at {
                    age if age < jobs.waits => "PENDING",
                    age if age < jobs.waits + jobs.runs => "RUNNING",
                    _ => "DONE",
                };
                batches.extend(is_wanted(state).then_some((Reverse(at), index, state, count as usize)));
            }
        }
        batches.sort_unstable();
        let (skipped, size) = (number("pageToken").unwrap_or(0), number("maxResults").unwrap_or(50));
        let all = batches.iter().flat_map(|batch| repeat_n(batch, batch.3));
        let mut rest = all.skip(skipped as usize);
        let page = rest.by_ref().take(size as usize).dedup_with_count();
        let is_full = request.parameter("projection") == Some("full");
        let listed = page.flat_map(|(count, (Reverse(at), index, state, _))| {
            repeat_n(self.listed_job(*index, *at, state, now, is_full).to_string(), count)
        });
        let listed = listed.collect::<Vec<_>>().join(",");
        let token = rest.next().map_or(String::new(), |_| (skipped + size).to_string());
        format!(r#"{{"jobs":[{listed}],"nextPageToken":"{token}"}}"#)
    }

    fn listed_job(&self, index: usize, at: i64, state: &str, now: i64, is_full: bool) -> Value {
        let (jobs, created) = (&self.world.jobs[index], self.origin + at);
        let reference = json!({"jobId": job_id(index, created), "location": jobs.location});
        if !is_full {
            return json!({"jobReference": reference, "statistics": {"creationTime": created * 1000}});
        }
        let (started, is_done) = (created + jobs.waits, state == "DONE");
        let destination = jobs.destination(at).map(
            |(dataset, table)| json!({"projectId": &*jobs.project, "datasetId": dataset, "tableId": table}),
        );
        let error = jobs.error.filter(|_| is_done);
        json!({
            "jobReference": reference,
            "state": state,
            "errorResult": error.map(|(reason, message)| json!({"reason": reason, "message": message})),
            "user_email": jobs.user,
            "configuration": {
                "jobType": jobs.job_type(),
                jobs.job_type().to_lowercase(): {"destinationTable": destination},
            },
            "statistics": {
                "creationTime": created * 1000,
                "startTime": if state == "PENDING" { 0 } else { started * 1000 },
                "endTime": if is_done { (started + jobs.runs) * 1000 } else { 0 },
                "totalSlotMs": (now - started).clamp(0, jobs.runs) * 1000 * SLOTS_OF_A_QUERY,
                "reservation_id": jobs.reservation_id(),
                "query": {
                    "statementType": jobs.is_query().then_some(jobs.kind),
                    "totalBytesBilled": if is_done && jobs.is_query() { (jobs.bytes)(at) as i64 } else { 0 },
                },
            },
        })
    }

    /// A project has a dataset in US, and one wherever else it runs jobs.
    fn datasets(&self, project: &str) -> Value {
        let jobs = self.world.jobs.iter().filter(|jobs| *jobs.project == *project);
        let locations: BTreeSet<&str> = jobs.map(|jobs| jobs.location).chain(["US"]).collect();
        let dataset = |location| json!({"datasetReference": {"datasetId": "raw"}, "location": location});
        json!({"datasets": locations.into_iter().map(dataset).collect::<Value>()})
    }

    fn table(&self, name: &str, now: i64) -> Value {
        let described = self.world.tables.iter().find(|(table, _)| *table == name);
        let mut table =
            described.map_or_else(|| json!({"schema": schema(24)}), |(_, facts)| facts(now - self.origin));
        table["tableReference"] = json!({});
        table
    }

    fn quota_infos(&self, project: &str, service: &str) -> Value {
        let quotas = self.world.query_quotas.iter();
        let own = quotas.filter(|(owner, ..)| *owner == project && service == "bigquery.googleapis.com");
        let infos = own.map(|(_, id, bytes)| {
            json!({
                "quotaId": id,
                "metric": format!("{service}/quota/query/usage"),
                "dimensionsInfos": [{"details": {"value": (bytes / MIB) as i64}}],
            })
        });
        json!({"quotaInfos": infos.collect::<Value>()})
    }

    fn reservations(&self) -> Value {
        let all =
            self.world.reservations.iter().map(|(name, slots)| json!({"name": name, "slotCapacity": slots}));
        json!({"reservations": all.collect::<Value>()})
    }

    fn time_series(&self, project: &str, request: &Request) -> Value {
        let [start, end] = ["interval.startTime", "interval.endTime"].map(|name| {
            request.parameter(name).and_then(|at| at.parse().ok()).map_or(0, Timestamp::as_second)
        });
        let filter = request.parameter("filter").unwrap_or_default();
        let all = self.world.series.iter();
        let wanted = all.filter(|series| series.project == project && filter.contains(series.metric.path()));
        let groups = request.parameters.iter().filter(|(name, _)| *name == "aggregation.groupByFields");
        // A series that is described by other labels cannot be summed by these.
        let wanted = wanted.filter(|series| {
            let is_label = |field: &String| series.labels.iter().any(|(label, _)| field.ends_with(label));
            groups.clone().next().is_none_or(|(_, field)| is_label(field))
        });
        let listed = wanted.map(|series| {
            let points = (ceil(start, MINUTE)..=end).step_by(MINUTE as usize).map(|at| {
                let value = (series.value)(at - self.origin) as i64;
                json!({"interval": {"endTime": time::timestamp(at)}, "value": {"int64Value": value}})
            });
            let labels = Value::from_iter(series.labels);
            json!({"metric": {"labels": labels}, "points": points.collect::<Value>()})
        });
        json!({"timeSeries": listed.collect::<Value>()})
    }
}
