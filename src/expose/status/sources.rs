//! Each source's health, in words.

use crate::human;
use crate::schedule::Snapshot;

pub struct SourceRow {
    pub name: &'static str,
    pub place: String,
    pub state: &'static str,
    /// When it was read, how often it is, and what it bills.
    pub pace: String,
    pub failure: Option<String>,
}

/// Those that are down come first, and then those that are required.
pub fn rows(snapshot: &Snapshot<'_>) -> Vec<SourceRow> {
    let mut sources: Vec<_> = snapshot.sources.iter().collect();
    sources.sort_by_key(|(id, state)| (state.problem().is_none(), !id.kind.is_required));
    let rows = sources.into_iter().map(|(id, state)| {
        let ago = state.last_success.map(|at| human::span(snapshot.now.since(at).as_secs_f64()));
        let mut pace = ago.map_or("never read".into(), |ago| format!("read {ago} ago"));
        pace += &match id.kind.cadence {
            crate::source::Cadence::OnDemand => " · on demand".into(),
            _ => format!(" · every {}", human::span(state.interval(id, &snapshot.config.poll).as_secs_f64())),
        };
        if state.is_slowed {
            pace += ", slowed by the budget";
        }
        if id.kind.is_billed() {
            let [last, all] =
                [state.last_billed_bytes, state.billed_bytes].map(|bytes| human::binary_bytes(bytes as f64));
            pace += &format!(" · billed {last}, {all} in all");
        }
        SourceRow {
            name: id.kind.name,
            place: id.target(),
            state: match state.problem() {
                Some(_) => "down",
                None if state.is_up() => "up",
                None => "waiting",
            },
            pace,
            failure: state.problem().map(ToString::to_string),
        }
    });
    rows.collect()
}
