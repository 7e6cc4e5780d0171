//! Which sources there are.

use std::fmt;

use serde::Deserialize;

use crate::google::query::LEAST_BILLED_BYTES;
use crate::name::{Location, ProjectId, Scope};

/// In the order in which due sources start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceKind {
    /// Finds the locations of a target that names none. It cannot be switched off.
    #[serde(skip)]
    Locations,
    Jobs,
    JobsTimeline,
    Streaming,
    WriteApi,
    Tables,
    CloudQuotas,
    Monitoring,
}

impl SourceKind {
    pub const VIEWS: [Self; 4] = [Self::Jobs, Self::JobsTimeline, Self::Streaming, Self::WriteApi];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Locations => "locations",
            Self::Jobs => "jobs",
            Self::JobsTimeline => "jobs_timeline",
            Self::Streaming => "streaming",
            Self::WriteApi => "write_api",
            Self::Tables => "tables",
            Self::CloudQuotas => "cloud_quotas",
            Self::Monitoring => "monitoring",
        }
    }

    pub fn view(self) -> Option<&'static str> {
        match self {
            Self::Jobs => Some("JOBS"),
            Self::JobsTimeline => Some("JOBS_TIMELINE"),
            Self::Streaming => Some("STREAMING_TIMELINE"),
            Self::WriteApi => Some("WRITE_API_TIMELINE"),
            _ => None,
        }
    }

    /// Views are billed and required. The other sources degrade to defaults.
    pub fn is_view(self) -> bool {
        self.view().is_some()
    }

    /// Google bills at least 10 MiB a query, and job views have been seen to bill twice that.
    pub fn least_billed_bytes(self) -> u64 {
        match self {
            Self::Jobs | Self::JobsTimeline => 2 * LEAST_BILLED_BYTES,
            Self::Streaming | Self::WriteApi => LEAST_BILLED_BYTES,
            _ => 0,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceId {
    pub kind: SourceKind,
    pub project: ProjectId,
    pub scope: Scope,
    /// Views have one, and other sources do not.
    pub location: Option<Location>,
}

impl SourceId {
    /// A source that concerns one project in all its locations.
    pub fn of_project(kind: SourceKind, project: &ProjectId) -> Self {
        Self { kind, project: project.clone(), scope: Scope::Project, location: None }
    }

    /// The `tables` source of the same target.
    pub fn tables(&self) -> Self {
        Self { kind: SourceKind::Tables, location: None, ..self.clone() }
    }

    pub fn place(&self) -> String {
        let target = match self.scope {
            Scope::Project => self.project.to_string(),
            wide => format!("{} of {}", wide.as_str(), self.project),
        };
        match &self.location {
            Some(location) => format!("{target} ({location})"),
            None => target,
        }
    }
}

impl fmt::Display for SourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} for {}", self.kind.as_str(), self.place())
    }
}
