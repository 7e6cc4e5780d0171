//! The Reservation API, which knows how many slots each reservation has.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Deserialize;

use super::locations::Locations;
use super::{Area, Cadence, Data, Enabled, Instances, Kind, Known, Poll};
use crate::google::Failure;
use crate::google::rest::{Api, Int64, RateLimit, Request};
use crate::name::{Location, Name, ProjectId};

pub static RESERVATIONS: Kind = Kind {
    name: "reservations",
    enabled: Enabled::ByDefault,
    is_required: false,
    api: Api::Reservations,
    role: "roles/bigquery.resourceViewer",
    instances: Instances::Found(administration_projects),
    cadence: Cadence::Slow,
    least_billed_bytes: 0,
    feeds_readings: true,
    read: |poll| Box::pin(async move { read(poll).await.into() }),
};

/// Google allows a hundred calls a minute for each project and region.
const RATE: RateLimit = RateLimit { method: "reservations.list", gap: Duration::from_millis(700) };

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReservationId {
    /// The administration project, which owns it.
    pub project: ProjectId,
    pub location: Location,
    pub name: Name,
}

impl ReservationId {
    /// Reads the form that the job views have, as in `admin-project:US.etl`.
    pub fn parse(id: &str) -> Option<Self> {
        // The id of a domain-scoped project has a colon of its own.
        let (project, rest) = id.rsplit_once(':')?;
        let (location, name) = rest.split_once('.').filter(|(_, name)| !name.is_empty())?;
        Some(Self { project: project.parse().ok()?, location: location.parse().ok()?, name: Name::new(name) })
    }
}

/// The slots that each reservation of one project and location can count on, by its name. One that
/// has only the idle slots of others is left out.
pub struct Capacities(pub BTreeMap<Name, f64>);

impl Data for Capacities {}

/// The jobs say where they ran. `check` reads no view, and has only those that `locations` has listed.
fn administration_projects(_: &ProjectId, known: &Known<'_>) -> Vec<Area> {
    let in_views =
        known.iter().filter_map(|(_, data)| data.ledger()).flat_map(|ledger| ledger.reservations());
    let listed =
        known.iter().filter_map(|(_, data)| data.get::<Locations>()).flat_map(Locations::reservations);
    let ids = in_views.chain(listed).filter_map(|id| ReservationId::parse(id));
    ids.map(|id| (id.project, Some(id.location))).collect::<BTreeSet<_>>().into_iter().collect()
}

#[derive(Deserialize)]
struct Page {
    #[serde(default)]
    reservations: Vec<Reservation>,
}

/// Google's JSON leaves a zero out.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reservation {
    name: String,
    slot_capacity: Int64,
    max_slots: Int64,
    autoscale: Autoscale,
}

/// Its `currentSlots` follow demand, so they are no limit.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Autoscale {
    max_slots: Int64,
}

impl Reservation {
    fn capacity(&self) -> Option<(Name, f64)> {
        let slots = match self.max_slots.0 {
            0 => self.slot_capacity.0.saturating_add(self.autoscale.max_slots.0),
            most => most,
        };
        Some((Name::new(self.name.rsplit('/').next()?), slots as f64)).filter(|_| slots > 0)
    }
}

async fn read(poll: Poll) -> Result<Capacities, Failure> {
    let location = poll.source.location.as_ref().unwrap_or(Location::us());
    let path = ["v1", "projects", poll.source.project.name(), "locations", location.name(), "reservations"];
    let request = Request::new(Api::Reservations, &path).with("pageSize", 1000).limited_to(RATE);
    let pages: Vec<Page> = poll.upstream.list(&request).await?;
    Ok(Capacities(
        pages.iter().flat_map(|page| &page.reservations).filter_map(Reservation::capacity).collect(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_split_at_its_last_colon() {
        let id = ReservationId::parse("example.com:admin:us.etl").unwrap();
        assert_eq!(
            (&**id.project.name(), &id.location, &*id.name),
            ("example.com:admin", Location::us(), "etl")
        );
        for other in ["default-pipeline", "admin:US", "admin:US.", "../x:US.etl", "admin:../x.etl"] {
            assert_eq!(ReservationId::parse(other), None, "{other}");
        }
    }
}
