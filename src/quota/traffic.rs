//! Ingestion by table and outcome.

use std::collections::{BTreeMap, HashSet};

use super::activity::Activity;
use super::failures::Windowed;
use super::subject::{Per, Subject};
use crate::name::{Name, TableId};
use crate::source::SourceKind;
use crate::source::ingest::{IngestSums, SUCCESS};
use crate::time::DAY;

/// Requests, rows and bytes, in two windows.
const SERIES_PER_CODE: usize = 6;

type ByCode<'a> = BTreeMap<&'a Name, Windowed<IngestSums>>;

/// By table, API and code. Tables that are left out are summed under a subject without one.
pub type Traffic = BTreeMap<(Subject, SourceKind, Name), Windowed<IngestSums>>;

struct Ranked<'a> {
    place: (Subject, SourceKind),
    table: Option<&'a TableId>,
    codes: ByCode<'a>,
    failed: Windowed,
    bytes: Windowed,
}

/// Names failing tables and each place's `top` busiest, as far as there is `room` for series.
pub fn traffic(activity: &Activity<'_>, top: usize, mut room: usize) -> Traffic {
    let mut tables = ranked(activity);
    tables
        .sort_by(|a, b| b.bytes.recent.total_cmp(&a.bytes.recent).then(b.bytes.day.total_cmp(&a.bytes.day)));
    let mut taken: BTreeMap<&(Subject, SourceKind), usize> = BTreeMap::new();
    let mut wanted: Vec<&Ranked<'_>> = Vec::new();
    for entry in tables.iter().filter(|entry| entry.table.is_some()) {
        let rank = taken.entry(&entry.place).or_default();
        *rank += 1;
        if *rank <= top || entry.failed.day > 0.0 {
            wanted.push(entry);
        }
    }
    wanted.sort_by(|a, b| b.failed.recent.total_cmp(&a.failed.recent));
    let fits = wanted.into_iter().map_while(|entry| {
        room = room.checked_sub(entry.codes.len() * SERIES_PER_CODE)?;
        Some((&entry.place, entry.table))
    });
    let named: HashSet<(&(Subject, SourceKind), Option<&TableId>)> = fits.collect();

    let mut traffic = Traffic::new();
    for entry in &tables {
        let (place, kind) = &entry.place;
        let table = entry.table.filter(|_| named.contains(&(&entry.place, entry.table)));
        let subject = Subject {
            dataset: table.map(|table| table.dataset.clone()),
            table: table.map(|table| table.table.clone()),
            ..place.clone()
        };
        for (&code, &sums) in &entry.codes {
            *traffic.entry((subject.clone(), *kind, code.clone())).or_default() += sums;
        }
    }
    traffic
}

fn ranked<'a>(activity: &Activity<'a>) -> Vec<Ranked<'a>> {
    let mut tables: BTreeMap<((Subject, SourceKind), Option<&TableId>), ByCode<'a>> = BTreeMap::new();
    for kind in [SourceKind::Streaming, SourceKind::WriteApi] {
        let parts = activity.ingest(kind).parts.iter();
        for part in parts.filter(|part| part.origin.live && !part.last(DAY).is_empty()) {
            let place = Per::Location.subject(&part.key.project, part.origin.location, None, None);
            let codes = tables.entry(((place, kind), part.key.table.as_ref())).or_default();
            let sums = codes.entry(&part.key.code).or_default();
            part.last(part.origin.recent).iter().for_each(|point| sums.recent += point.sums);
            part.last(DAY).iter().for_each(|point| sums.day += point.sums);
        }
    }
    let rank = |((place, table), codes): (_, ByCode<'a>)| {
        let (mut failed, mut bytes) = (Windowed::default(), Windowed::default());
        for (code, Windowed { recent, day }) in &codes {
            bytes += Windowed { recent: recent.bytes, day: day.bytes };
            if &***code != SUCCESS {
                failed += Windowed { recent: recent.requests, day: day.requests };
            }
        }
        Ranked { place, table, codes, failed, bytes }
    };
    tables.into_iter().map(rank).collect()
}
