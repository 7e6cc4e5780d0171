//! Uptime by Cloud Monitoring's count of API requests, which is the basis of Google's own method.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::{StreamExt, stream};

use super::uptime::{Basis, Tally, Uptime, Uptimes, is_shown};
use crate::command::setup::Setup;
use crate::google::{Failure, Upstream};
use crate::name::ProjectId;
use crate::schedule::replay::Steps;
use crate::source::monitoring::{MONITORING, Metric, requests_by_class};
use crate::time::{DAY, MINUTE, ceil, floor};

/// Cloud Monitoring keeps this metric for six weeks.
const RETENTION: i64 = 42 * DAY;
/// One call asks for this much, which keeps each reply small.
const SLICE: i64 = 7 * DAY;
const PROJECTS_AT_ONCE: usize = 3;

/// The uptime of each target's own project.
pub async fn uptimes(setup: &Setup, steps: Steps) -> Uptimes {
    let (config, now, upstream) = (&setup.config, setup.clock.now().wall, setup.upstream());
    let start = steps.first().max(ceil(now - RETENTION, MINUTE));
    let span = (start, steps.last().min(floor(now - Metric::Requests.delay(), MINUTE)).max(start));
    let targets = config.targets.iter().filter(|target| config.reads(&MONITORING, target.scope));
    let projects: BTreeSet<&ProjectId> = targets
        .map(|target| &target.project)
        .filter(|project| is_shown(&config.policy, project.name()))
        .collect();
    let uptimes = stream::iter(projects).map(async |project| {
        let mut uptime = Uptime { span, ..Uptime::default() };
        uptime.unknown = match count(&upstream, project, &mut uptime).await {
            Err(failure) => Some(format!("Cloud Monitoring could not be read ({})", failure.reason)),
            Ok(()) if uptime.minutes() == 0 => {
                Some("Cloud Monitoring has only the six weeks up to half an hour ago".into())
            }
            Ok(()) => None,
        };
        ((project.name().clone(), Basis::ApiRequests), uptime)
    });
    uptimes.buffer_unordered(PROJECTS_AT_ONCE).collect().await
}

async fn count(
    upstream: &Arc<dyn Upstream>,
    project: &ProjectId,
    uptime: &mut Uptime,
) -> Result<(), Failure> {
    for start in (uptime.span.0..uptime.span.1).step_by(SLICE as usize) {
        let end = uptime.span.1.min(start + SLICE);
        let mut minutes: BTreeMap<i64, Tally> = BTreeMap::new();
        for series in requests_by_class(upstream, project, start..end).await? {
            // Without its class, a series cannot show that nothing failed.
            let Some(class) = series.labels.get("response_code_class") else { continue };
            for (minute_end, count) in series.points.range(start + 1..=end) {
                minutes.entry(minute_end - MINUTE).or_default().add(*count, &**class == "5xx");
            }
        }
        minutes.into_iter().for_each(|(minute, tally)| uptime.add_minute(minute, tally));
    }
    Ok(())
}
