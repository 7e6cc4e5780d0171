//! Applies BigQuery's limits to the story's jobs, so that its refusals follow from its counts.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;

use super::world::{Error, Jobs};
use crate::time::DAY;

const RUNNING_DML: usize = 2;
const QUEUED_DML: usize = 20;
const FULL_DML_QUEUE: Error =
    ("resourcesExceeded", "Too many DML statements outstanding against table, limit is 20");

/// A limit on what some jobs may use in any 24 hours.
pub struct DailyLimit {
    pub limit: f64,
    /// What one job uses, given when it is created.
    pub amount: fn(&Jobs, i64) -> f64,
    pub refusal: Error,
}

impl DailyLimit {
    /// Refuses those of a subject's jobs within `span` that would pass the limit. The span comes
    /// again if any of the jobs do. Each batch must be of one job.
    pub fn apply(&self, all: Vec<Jobs>, span: Range<i64>) -> Vec<Jobs> {
        let batches = all
            .iter()
            .enumerate()
            .map(|(index, jobs)| jobs.batches(span.start - DAY..span.end).map(move |(at, _)| (at, index)));
        let (mut accepted, mut used, mut refused) = (VecDeque::new(), 0.0, vec![Vec::new(); all.len()]);
        for (at, index) in batches.kmerge() {
            while let Some((_, amount)) =
                accepted.pop_front_if(|(time, _): &mut (i64, f64)| *time <= at - DAY)
            {
                used -= amount;
            }
            let amount = (self.amount)(&all[index], at);
            if used + amount > self.limit {
                refused[index].push(at);
            } else {
                accepted.push_back((at, amount));
                used += amount;
            }
        }
        let cycle = all.iter().find_map(|jobs| jobs.cycle).unwrap_or(i64::MAX);
        let split = all.into_iter().zip(refused).flat_map(|(jobs, refused)| {
            let start = span.start;
            let is_refused =
                Arc::new(move |at: i64| refused.binary_search(&(start + (at - start) % cycle)).is_ok());
            let count = |of_refused: bool| {
                let is_refused = is_refused.clone();
                Arc::new(move |at| f64::from(is_refused(at) == of_refused))
            };
            let failed = Jobs { count: count(true), ..jobs.clone() };
            [Jobs { count: count(false), ..jobs }, failed.taking(0, 0).bytes(0.0).failing(self.refusal)]
        });
        split.collect()
    }
}

/// Sends statements that change one table through its queue, where they wait their turn or are refused.
pub fn dml_queue(statement: &Jobs, arrivals: impl Iterator<Item = i64>) -> Vec<Jobs> {
    // This holds the times at which the statements in the queue, and those that run, will end.
    let mut ends = Vec::<i64>::new();
    let queued = arrivals.map(|at| {
        ends.retain(|end| *end > at);
        let job = statement.clone().once(at);
        if ends.len() >= RUNNING_DML + QUEUED_DML {
            return job.taking(0, 0).bytes(0.0).failing(FULL_DML_QUEUE);
        }
        let start = ends.iter().nth_back(RUNNING_DML - 1).map_or(at, |end| *end);
        ends.push(start + statement.runs);
        job.taking(start - at, statement.runs)
    });
    queued.collect()
}
