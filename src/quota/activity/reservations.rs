//! The reservations that the watched jobs run in.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{Activity, Input};
use crate::name::{Name, Scope};
use crate::quota::subject::SubjectRef;
use crate::source::SourceId;
use crate::source::ledger::Key;
use crate::source::reservations::{Capacities, RESERVATIONS, ReservationId};

pub struct Reservation<'a> {
    pub id: ReservationId,
    /// How the views spell its id.
    spellings: Vec<&'a Name>,
    /// The views that have seen it.
    pub seen_by: Vec<&'a SourceId>,
    /// The source that knows its capacity, unless that is switched off.
    pub capacity_source: Option<&'a Input<'a>>,
}

impl Reservation<'_> {
    pub fn subject(&self) -> SubjectRef<'_> {
        let ReservationId { project, location, name } = &self.id;
        SubjectRef { reservation: Some(name), ..SubjectRef::area(project.name(), Some(location)) }
    }

    pub fn runs(&self, key: &impl Key) -> bool {
        key.reservation().is_some_and(|id| self.spellings.contains(&id))
    }

    pub fn capacity(&self) -> Option<f64> {
        self.capacity_source?.get::<Capacities>()?.0.get(&self.id.name).copied()
    }
}

impl<'a> Activity<'a> {
    pub fn reservation(&self, subject: SubjectRef<'_>) -> Option<&Reservation<'a>> {
        self.reservations.iter().find(|reservation| reservation.subject() == subject)
    }

    /// The areas that use a reservation now, and the project targets that have lately. They can repeat.
    pub fn users_of<'s>(
        &'s self,
        subject: SubjectRef<'_>,
    ) -> impl Iterator<Item = SubjectRef<'s>> + use<'s, 'a> {
        self.reservation(subject).into_iter().flat_map(|reservation| {
            let targets = reservation.seen_by.iter().filter(|view| view.scope == Scope::Project);
            let shares = self.timeline.entries.iter().filter(|share| reservation.runs(share.key));
            let jobs = self.unfinished().filter(|job| reservation.runs(job.key));
            (targets.map(|view| SubjectRef::area(view.project.name(), view.location.as_ref())))
                .chain(shares.map(|share| share.coverage.area()))
                .chain(jobs.map(|job| job.coverage.area()))
        })
    }
}

pub(super) fn find<'a>(
    inputs: &'a [Input<'a>],
    by_id: &HashMap<&'a SourceId, &'a Input<'a>>,
) -> Vec<Reservation<'a>> {
    let mut found: BTreeMap<ReservationId, Reservation<'a>> = BTreeMap::new();
    for (input, ledger) in inputs.iter().filter_map(|input| Some((input, input.data?.ledger()?))) {
        for (spelling, id) in
            ledger.reservations().iter().filter_map(|id| Some((id, ReservationId::parse(id)?)))
        {
            let reservation = found.entry(id).or_insert_with_key(|id| {
                let (project, location) = (id.project.clone(), Some(id.location.clone()));
                let source = SourceId { kind: &RESERVATIONS, project, scope: Scope::Project, location };
                let capacity_source = by_id.get(&source).copied();
                Reservation { id: id.clone(), spellings: Vec::new(), seen_by: Vec::new(), capacity_source }
            });
            if !reservation.spellings.contains(&spelling) {
                reservation.spellings.push(spelling);
            }
            reservation.seen_by.push(input.id);
        }
    }
    found.into_values().collect()
}
