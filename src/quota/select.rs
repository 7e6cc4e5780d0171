//! Keeps the readings within `series.max`, dropping what matters least.

use std::collections::BTreeMap;

use super::policy::Level;
use super::reading::Reading;
use super::subject::Subject;

/// How many subjects were left out, by quota id, project and location.
pub type Omitted = BTreeMap<(&'static str, Subject), usize>;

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

/// The readings that fit, sorted by quota and subject, and the room that is left.
pub fn within(mut room: usize, mut readings: Vec<Reading>, omitted: &mut Omitted) -> (Vec<Reading>, usize) {
    let by_name = |a: &Reading, b: &Reading| (a.quota.id, &a.subject).cmp(&(b.quota.id, &b.subject));
    if readings.iter().map(series).sum::<usize>() > room {
        // What can raise an alert goes last, even where it has no ratio.
        let is_calm =
            |reading: &Reading| reading.level == Level::Normal && reading.error_total().recent == 0.0;
        readings.sort_unstable_by(|a, b| {
            let fullest = a.fullness().fullest_first(b.fullness());
            is_calm(a).cmp(&is_calm(b)).then(fullest).then_with(|| by_name(a, b))
        });
    }
    let fitting =
        readings.iter().map_while(|reading| room.checked_sub(series(reading)).map(|left| room = left));
    let fitting = fitting.count();
    for reading in readings.split_off(fitting) {
        *omitted.entry((reading.quota.id, reading.subject.place())).or_default() += 1;
        room = 0;
    }
    readings.sort_unstable_by(by_name);
    (readings, room)
}
