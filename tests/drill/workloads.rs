//! Three days of jobs against one quota, in the shapes that pipelines have. Times are seconds from the
//! start, which is a midnight for a quota that resets.

use std::collections::VecDeque;
use std::f64::consts::TAU;

use fastrand::Rng;

pub const MINUTE: f64 = 60.0;
pub const HOUR: f64 = 60.0 * MINUTE;
pub const DAY: f64 = 24.0 * HOUR;
pub const END: f64 = 3.0 * DAY;
/// The writer who carries on as before, and the one whom a page must name.
pub const USUAL: usize = 0;
pub const CULPRIT: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quota {
    TableModifications,
    PartitionModifications,
    /// Counted from midnight. The others are counted over the last 24 hours.
    QueryBytes,
}

impl Quota {
    pub const fn limit(self) -> f64 {
        match self {
            Self::TableModifications => 1500.0,
            Self::PartitionModifications => 30_000.0,
            Self::QueryBytes => (200_u64 << 40) as f64,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Jobs are refused on the third day.
    Incident,
    /// No job is ever refused.
    Harmless,
    /// Someone stops a runaway in time.
    Mended,
}

#[derive(Clone, Copy)]
pub struct Family {
    pub name: &'static str,
    pub kind: Kind,
    pub quota: Quota,
    pub story: fn(&mut Draw) -> Story,
}

/// When each job ends, and what it uses.
pub type Load = Vec<(f64, f64)>;

/// The jobs of the two writers. From `onset` on, something is different.
pub struct Story {
    pub usual: Load,
    pub changed: Load,
    pub onset: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub at: f64,
    pub writer: usize,
    pub amount: f64,
    pub is_refused: bool,
}

pub struct Case {
    pub family: Family,
    /// In order of time.
    pub jobs: Vec<Job>,
    pub onset: f64,
    pub first_refusal: Option<f64>,
}

impl Family {
    /// Draws stories until one turns out as the family's kind says.
    pub fn case(self, seed: u64) -> Case {
        let seed = self.name.bytes().fold(seed, |seed, byte| Rng::with_seed(seed ^ u64::from(byte)).u64(..));
        let mut draw = Draw { rng: Rng::with_seed(seed), limit: self.quota.limit() };
        loop {
            let story = (self.story)(&mut draw);
            let jobs = play(&story, self.quota);
            let first_refusal = jobs.iter().find(|job| job.is_refused).map(|job| job.at);
            let is_incident = self.kind == Kind::Incident;
            if first_refusal.map_or(!is_incident, |at| is_incident && at > story.onset) {
                return Case { family: self, jobs, onset: story.onset, first_refusal };
            }
        }
    }
}

/// A job that does not fit is refused. The writers give up ten minutes after the first refusal.
fn play(story: &Story, quota: Quota) -> Vec<Job> {
    let mut jobs = Vec::new();
    for (writer, load) in [(USUAL, &story.usual), (CULPRIT, &story.changed)] {
        jobs.extend(load.iter().map(|&(at, amount)| Job { at, writer, amount, is_refused: false }));
    }
    jobs.sort_by(|a, b| a.at.total_cmp(&b.at));
    let (mut window, mut usage, mut stop) = (VecDeque::<Job>::new(), 0.0, END);
    jobs.retain_mut(|job| {
        let since = if quota == Quota::QueryBytes { job.at - job.at % DAY } else { job.at - DAY };
        while let Some(old) = window.pop_front_if(|old| old.at <= since) {
            usage -= old.amount;
        }
        job.is_refused = usage + job.amount > quota.limit();
        if job.is_refused {
            stop = stop.min(job.at + 10.0 * MINUTE);
        } else {
            usage += job.amount;
            window.push_back(*job);
        }
        job.at < stop
    });
    jobs
}

/// The random parts that stories are made of.
pub struct Draw {
    rng: Rng,
    pub limit: f64,
}

impl Draw {
    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.rng.f64()
    }

    pub fn share(&mut self, low: f64, high: f64) -> f64 {
        self.between(low, high) * self.limit
    }

    pub fn hours(&mut self, low: f64, high: f64) -> f64 {
        self.between(low, high) * HOUR
    }

    pub fn minutes(&mut self, low: f64, high: f64) -> f64 {
        self.between(low, high) * MINUTE
    }

    pub fn period(&mut self, minutes: &[u32]) -> f64 {
        f64::from(minutes[self.rng.usize(..minutes.len())]) * MINUTE
    }

    pub fn onset(&mut self) -> f64 {
        self.hours(50.0, 56.0)
    }

    /// Jobs at nearly even intervals.
    pub fn cron(&mut self, per_day: f64, start: f64, end: f64) -> Load {
        let gap = DAY / per_day;
        (0..((end - start) / gap) as u32)
            .map(|i| (start + (f64::from(i) + self.between(0.3, 0.7)) * gap, 1.0))
            .collect()
    }

    /// So many jobs, one after another.
    pub fn run(&mut self, jobs: f64, start: f64, took: f64) -> Load {
        self.cron(jobs * DAY / took, start, start + took)
    }

    /// A scheduled job that starts a little late, and makes about `size(when)` jobs over `took` seconds.
    pub fn batches(&mut self, period: f64, size: impl Fn(f64) -> f64, took: f64, start: f64) -> Load {
        let mut load = Load::new();
        for turn in 0..((END - start) / period).ceil() as u32 {
            let at = start + f64::from(turn) * period + self.between(0.0, (period / 10.0).min(2.0 * MINUTE));
            let jobs = (size(at) * self.between(0.95, 1.05)).round() as u32;
            load.extend((0..jobs).map(|_| (at + self.between(0.0, took), 1.0)));
        }
        load
    }

    /// Jobs at random times, at `per_day(when)`, which is never above `peak`.
    pub fn random(&mut self, peak: f64, per_day: impl Fn(f64) -> f64, start: f64) -> Load {
        let (mut load, mut at) = (Load::new(), start);
        while at < END {
            at -= (1.0 - self.rng.f64()).ln() * DAY / peak;
            if self.between(0.0, peak) < per_day(at) {
                load.push((at, 1.0));
            }
        }
        load
    }

    /// One job for each file that arrives: more by day than by night.
    pub fn arrivals(&mut self, per_day: f64, start: f64) -> Load {
        let noon = self.between(0.0, DAY);
        self.random(1.6 * per_day, |at| per_day * (1.0 + 0.6 * (TAU * (at - noon) / DAY).cos()), start)
    }

    /// Nine tenths of each day's jobs fall in the nine hours from `opens`.
    pub fn office(&mut self, per_day: [f64; 3], opens: f64) -> Load {
        let weight = |at: f64| if (at - opens).rem_euclid(DAY) < 9.0 * HOUR { 2.4 } else { 0.16 };
        let peak = 2.4 * per_day.into_iter().fold(0.0, f64::max);
        self.random(peak, |at| per_day[((at / DAY) as usize).min(2)] * weight(at), 0.0)
    }

    /// Gives the jobs whole, log-normal amounts. With a spread of 2, a hundredth of them use over a third.
    pub fn weigh(&mut self, mut load: Load, mean: f64, spread: f64) -> Load {
        for job in &mut load {
            let normal = (-2.0 * (1.0 - self.rng.f64()).ln()).sqrt() * (TAU * self.rng.f64()).cos();
            job.1 = (mean * (spread * normal - spread * spread / 2.0).exp()).round().max(1.0);
        }
        load
    }
}
