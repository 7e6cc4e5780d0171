//! Names whoever accounts for a subject's status.

use super::Verdict;
use crate::quota::measure::sum;
use crate::quota::reading::{Cause, Writer};

/// A workload is named only if it has this share of what its principal did. A label that is new on
/// every run never does.
const LEAST_WORKLOAD_SHARE: f64 = 0.2;

/// Both lists have those who changed most first.
pub fn cause(verdict: &Verdict<'_>, writers: &[Writer], workloads: &[Writer]) -> Option<Cause> {
    let is_present = |writer: &&Writer| writer.usage > 0.0 || writer.refused.recent > 0.0;
    // Where the usage does not explain a refusal, those who are being refused are all that is known.
    let refused = writers.iter().find(|writer| writer.refused.recent > 0.0);
    let first = refused.filter(|_| verdict.fullness.ratio < Some(0.5)).or(writers.iter().find(is_present));
    let (user, project) =
        verdict.changed.or(first.map(|writer| (writer.user.as_ref(), &writer.job_project)))?;

    let own =
        workloads.iter().filter(|writer| writer.user.as_ref() == user && writer.job_project == *project);
    let has_changed = own.clone().any(|writer| writer.change() > 0.0);
    let weight =
        |writer: &Writer| if has_changed { writer.change() } else { writer.usage + writer.refused.recent };
    let least = sum(own.clone().map(weight)) * LEAST_WORKLOAD_SHARE;
    let workload =
        own.take(1).find(|writer| weight(writer) >= least).and_then(|writer| writer.workload.clone());
    Some(Cause { consumer: user.cloned(), job_project: Some(project.clone()), workload })
}
