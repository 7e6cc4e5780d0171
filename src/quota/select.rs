//! Caps the number of series without hiding anything that matters.

use std::collections::BTreeMap;

use super::policy::{Level, Policy};
use super::reading::Reading;
use super::subject::Subject;

/// How many subjects were left out, by quota id, project and location.
pub type Omitted = BTreeMap<(&'static str, Subject), usize>;

pub struct Selection {
    pub kept: Vec<Reading>,
    pub omitted: Omitted,
    /// What is left of `series.max`.
    pub room: usize,
}

fn group(reading: &Reading) -> (&'static str, Subject) {
    let Subject { project, location, .. } = &reading.subject;
    (reading.quota.id, Subject { project: project.clone(), location: location.clone(), ..Subject::default() })
}

fn series(reading: &Reading) -> usize {
    let gauges = [
        reading.usage,
        reading.limit_value(),
        reading.ratio(),
        reading.sustained_ratio(),
        reading.time_to_limit,
    ];
    gauges.iter().flatten().count()
        + usize::from(reading.limit_source().is_some())
        + reading.consumers.len()
        + 2 * reading.errors.len()
}

/// `readings` come sorted by quota and subject, and so do those kept.
pub fn select(readings: Vec<Reading>, policy: &Policy) -> Selection {
    let mut order: Vec<usize> = (0..readings.len()).collect();
    order.sort_by(|&a, &b| readings[a].fullest_first(&readings[b]));

    let mut ranks: BTreeMap<(&str, Subject), usize> = BTreeMap::new();
    order.retain(|&index| {
        let reading = &readings[index];
        // A project's own series, such as DML on unknown tables, takes no table's place.
        let group = group(reading);
        if reading.subject == group.1 {
            return true;
        }
        let rank = ranks.entry(group).or_default();
        *rank += 1;
        *rank <= policy.top || reading.level > Level::Normal || !reading.errors.is_empty()
    });
    // What can raise an alert goes last, even where it has no ratio.
    order.sort_by_key(|&index| {
        readings[index].level == Level::Normal && readings[index].error_total().recent == 0.0
    });

    let mut room = policy.max_series;
    let mut is_kept = vec![false; readings.len()];
    for index in order {
        let Some(left) = room.checked_sub(series(&readings[index])) else {
            room = 0;
            break;
        };
        (room, is_kept[index]) = (left, true);
    }
    let mut selection = Selection { kept: Vec::new(), omitted: Omitted::new(), room };
    for (reading, is_kept) in readings.into_iter().zip(is_kept) {
        if is_kept {
            selection.kept.push(reading);
        } else {
            *selection.omitted.entry(group(&reading)).or_default() += 1;
        }
    }
    selection
}
