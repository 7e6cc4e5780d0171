//! The name of one source: a kind, read for one project, folder or organization.

use std::fmt;
use std::hash::BuildHasher;

use super::Kind;
use crate::PROGRAM;
use crate::name::{Location, ProjectId, Scope};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceId {
    pub kind: &'static Kind,
    pub project: ProjectId,
    pub scope: Scope,
    /// It is `None` for a source that covers all locations.
    pub location: Option<Location>,
}

impl SourceId {
    /// The source of another kind that has the same target and location.
    pub fn beside(&self, kind: &'static Kind) -> Self {
        Self { kind, ..self.clone() }
    }

    /// The source of another kind that covers all locations of the same target.
    pub fn of_target(&self, kind: &'static Kind) -> Self {
        Self { kind, location: None, ..self.clone() }
    }

    /// What it covers, as in "folder of acme-etl (US)".
    pub fn target(&self) -> String {
        let target = match self.scope {
            Scope::Project => self.project.to_string(),
            wide => format!("{} of {}", wide.as_str(), self.project),
        };
        match &self.location {
            Some(location) => format!("{target} ({location})"),
            None => target,
        }
    }

    /// How the job ids of its cold reads start. A later run finds what they cost by this.
    pub fn cold_job_prefix(&self) -> String {
        let target = foldhash::quality::FixedState::default().hash_one(self.target()) as u32;
        format!("{PROGRAM}_{}_cold_{target:08x}_", self.kind.name)
    }
}

impl fmt::Display for SourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} for {}", self.kind.name, self.target())
    }
}
