//! The part of a view that one query reads.

use crate::time::{HOUR, floor};

/// As the end of a range, this means whenever the query runs, by Google's clock. It is the year 2100.
pub const PRESENT: i64 = 4_102_444_800;
/// A range that is too large is cut into this many parts.
const PARTS: i64 = 4;

/// Each bound includes its start and leaves out its end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    /// Rows are read whose bucket is this or later. A job's bucket is when it ended.
    pub since: i64,
    /// Nothing later is known: a job that ended after this is pending or running.
    pub until: i64,
    /// These bound the column that partitions the view, and so decide what the query costs.
    pub created_since: i64,
    pub created_until: i64,
}

impl Range {
    /// All that a ledger keeps as of `until`. The SQL works out where that starts, because only
    /// Google knows when its present is.
    pub const fn cold(until: i64) -> Self {
        Self { since: 0, until, created_since: 0, created_until: until }
    }

    /// Whether it reaches the end of the view, and so brings the ledger up to date.
    pub fn is_open(&self) -> bool {
        self.created_until >= self.until
    }

    /// The seconds of creation time that it covers, in a view that is read `reach` seconds back.
    pub fn width(&self, now: i64, reach: i64) -> i64 {
        let now = now.min(self.until);
        self.created_until.min(now) - self.created_since.max(now - reach)
    }

    /// Ranges that together read the same rows, the newest first. They meet on the hour, because no
    /// row of a result holds jobs that were created in different hours.
    pub fn split(&self, now: i64, reach: i64) -> Vec<Self> {
        let (end, width) = (self.created_until.min(now).min(self.until), self.width(now, reach));
        let mut cuts: Vec<i64> = (1..PARTS).map(|part| floor(end - width * part / PARTS, HOUR)).collect();
        cuts.retain(|cut| width > 2 * HOUR && *cut > end - width);
        cuts.dedup();
        let ends = [self.created_until].into_iter().chain(cuts.clone());
        let starts = cuts.into_iter().chain([self.created_since]);
        starts
            .zip(ends)
            .map(|(created_since, created_until)| Self { created_since, created_until, ..*self })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_tile_their_range_and_splitting_comes_to_an_end() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..200 {
            let (now, reach) = (1_800_000_000 + random.i64(0..HOUR), random.i64(0..80 * HOUR));
            let (mut left, mut whole) = (vec![Range::cold(PRESENT)], Vec::new());
            while let Some(range) = left.pop() {
                match range.split(now, reach).as_slice() {
                    [only] => whole.push(*only),
                    parts => left.extend(parts),
                }
            }
            assert!(whole.iter().all(|range| range.width(now, reach) <= 2 * HOUR));
            assert!(whole.windows(2).all(|pair| pair[0].created_until == pair[1].created_since));
            assert_eq!((whole[0].created_since, whole[whole.len() - 1].created_until), (0, PRESENT));
        }
    }
}
