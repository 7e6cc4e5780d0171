//! Which sources a configuration calls for, given what has been found so far.

use std::collections::{BTreeMap, BTreeSet};

use crate::config::{Config, Target};
use crate::name::{Location, ProjectId};
use crate::source::{SourceId, SourceKind};

/// The project that pays, by source. Of two targets with one source, the first decides.
pub type Wanted = BTreeMap<SourceId, ProjectId>;

/// `found` gives the locations of a project's datasets: `None` until it has been asked.
pub fn wanted(config: &Config, found: impl Fn(&ProjectId) -> Option<BTreeSet<Location>>) -> Wanted {
    let mut wanted = Wanted::new();
    for target in &config.targets {
        let Target { project, scope, billing_project, .. } = target;
        let mut want = |id: SourceId| {
            if config.reads(id.kind, *scope) {
                wanted.entry(id).or_insert_with(|| billing_project.clone());
            }
        };
        let mut locations = target.locations.clone();
        if locations.is_empty() {
            want(SourceId::of_project(SourceKind::Locations, project));
            locations = match found(project) {
                Some(none) if none.is_empty() => BTreeSet::from([Location::us()]),
                found => found.unwrap_or_default(),
            };
        }
        for location in &locations {
            for kind in SourceKind::VIEWS {
                want(SourceId {
                    kind,
                    project: project.clone(),
                    scope: *scope,
                    location: Some(location.clone()),
                });
            }
        }
        want(SourceId { kind: SourceKind::Tables, project: project.clone(), scope: *scope, location: None });
        want(SourceId::of_project(SourceKind::CloudQuotas, project));
        want(SourceId::of_project(SourceKind::Monitoring, project));
    }
    wanted
}
