//! The API calls that the audit logs show. Targets can overlap, so one source is chosen for each project.

use foldhash::HashMap;

use super::Input;
use crate::source::audit_log::{AuditLog, Call, Calls};

#[derive(Clone, Copy)]
pub struct LoggedCalls<'a> {
    pub source: &'a Input<'a>,
    pub as_of: i64,
    pub call: &'a Call,
    pub calls: &'a Calls,
}

/// Of the sources of a kind that have a project, the freshest covers it.
pub(super) fn find<'a>(inputs: &'a [Input<'a>]) -> Vec<LoggedCalls<'a>> {
    let live = inputs.iter().filter(|input| input.is_live);
    let mut logs: Vec<(&Input<'a>, &AuditLog)> =
        live.filter_map(|input| Some((input, input.get()?))).collect();
    logs.sort_by_key(|(_, log)| -log.as_of);
    let (mut chosen, mut found) = (HashMap::default(), Vec::new());
    for (source, log) in logs {
        for (call, calls) in &log.calls {
            if *chosen.entry((source.id.kind, &call.project)).or_insert(source.id) == source.id {
                found.push(LoggedCalls { source, as_of: log.as_of, call, calls });
            }
        }
    }
    found
}
