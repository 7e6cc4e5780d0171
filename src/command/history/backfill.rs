//! Turns the samples of a replay into OpenMetrics text.
//!
//! A replay gives all series at one time, and OpenMetrics wants all times of one series together. So
//! the samples are kept as runs of equal values, spooled in sorted batches, and merged at the end.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use anyhow::Context;
use foldhash::HashMap;
use itertools::Itertools;

use crate::expose::families::{Label, Sink};
use crate::schedule::replay::Steps;

/// A batch goes to a temporary file once it takes about this many bytes.
const BATCH_BYTES: usize = 24 << 20;
/// What one series takes in memory beside its labels and its runs.
const SERIES_BYTES: usize = 128;

/// No UTF-8 text has either of these bytes.
const END: u8 = 0xff;
const END_OF_LABELS: u8 = 0xfe;

/// One value at every step from `first` to `last`, both included.
#[derive(Clone, Copy)]
struct Run {
    first: i64,
    last: i64,
    value: f64,
}

/// A series as far as one batch knows it.
struct Series {
    family: usize,
    /// Each name and each value is followed by [`END`].
    labels: Vec<u8>,
    runs: Vec<Run>,
}

struct Family {
    name: &'static str,
    help: &'static str,
    runs_by_labels: HashMap<Vec<u8>, Vec<Run>>,
}

pub struct Backfill {
    step: i64,
    /// The first and the last step that the next samples hold for.
    span: (i64, i64),
    families: Vec<Family>,
    family: usize,
    labels: Vec<u8>,
    bytes: usize,
    batch_bytes: usize,
    spooled: Vec<File>,
}

impl Sink for Backfill {
    fn family(&mut self, name: &'static str, help: &'static str) {
        self.family = self.families.iter().position(|family| family.name == name).unwrap_or_else(|| {
            self.families.push(Family { name, help, runs_by_labels: HashMap::default() });
            self.families.len() - 1
        });
    }

    fn sample<'a>(&mut self, labels: impl IntoIterator<Item = Label<'a>>, value: f64) {
        self.labels.clear();
        labels.into_iter().for_each(|(name, value)| {
            for part in [name, value] {
                self.labels.extend_from_slice(part.as_bytes());
                self.labels.push(END);
            }
        });
        let (run, known) = (
            Run { first: self.span.0, last: self.span.1, value },
            &mut self.families[self.family].runs_by_labels,
        );
        let Some(runs) = known.get_mut(&self.labels) else {
            self.bytes += SERIES_BYTES + self.labels.len();
            known.insert(self.labels.clone(), vec![run]);
            return;
        };
        match runs.last_mut() {
            Some(before) if before.value == value && before.last + self.step == run.first => {
                before.last = run.last
            }
            _ => {
                self.bytes += size_of::<Run>();
                runs.push(run);
            }
        }
    }
}

impl Backfill {
    /// The samples that come before the first call of [`Self::move_to`] hold for all of the steps.
    pub fn new(steps: Steps) -> Self {
        Self {
            step: steps.step,
            span: (steps.first(), steps.last()),
            families: Vec::new(),
            family: 0,
            labels: Vec::new(),
            bytes: 0,
            batch_bytes: BATCH_BYTES,
            spooled: Vec::new(),
        }
    }

    /// The samples that follow are those of this step.
    pub fn move_to(&mut self, time: i64) -> anyhow::Result<()> {
        self.span = (time, time);
        if self.bytes > self.batch_bytes {
            self.spool().with_context(|| {
                format!("cannot write a temporary file in {}; set TMPDIR", std::env::temp_dir().display())
            })?;
        }
        Ok(())
    }

    fn take_batch(&mut self) -> Vec<Series> {
        self.bytes = 0;
        let all = self.families.iter_mut().enumerate().flat_map(|(family, known)| {
            known.runs_by_labels.drain().map(move |(labels, runs)| Series { family, labels, runs })
        });
        all.sorted_unstable_by(|a, b| a.key().cmp(&b.key())).collect()
    }

    fn spool(&mut self) -> io::Result<()> {
        let mut file = BufWriter::new(tempfile::tempfile()?);
        self.take_batch().iter().try_for_each(|series| series.write(&mut file))?;
        let mut file = file.into_inner()?;
        file.rewind()?;
        self.spooled.push(file);
        Ok(())
    }

    pub fn write(mut self, out: impl Write) -> io::Result<()> {
        type Batch = Box<dyn Iterator<Item = io::Result<Series>>>;
        let last: Batch = Box::new(self.take_batch().into_iter().map(Ok));
        let spooled = self.spooled.into_iter().map(|file| -> Batch {
            let mut file = BufReader::new(file);
            Box::new(std::iter::from_fn(move || Series::read(&mut file).transpose()))
        });
        // An error sorts first, so that it is met at once.
        fn order(series: &io::Result<Series>) -> Option<((usize, &[u8]), i64)> {
            series.as_ref().ok().map(|series| (series.key(), series.runs[0].first))
        }
        let (mut out, mut open_family) = (BufWriter::with_capacity(1 << 16, out), None);
        let (mut line, mut digits) = (Vec::new(), itoa::Buffer::new());
        for series in spooled.chain([last]).kmerge_by(|a, b| order(a) < order(b)) {
            let Series { family, labels, runs } = series?;
            let Family { name, help, .. } = self.families[family];
            if open_family.replace(family) != Some(family) {
                write!(out, "# HELP {name} {}\n# TYPE {name} gauge\n", escaped(help.as_bytes()))?;
            }
            let pairs = labels.split(|byte| *byte == END).map(escaped).tuples();
            let series = format!(
                "{name}{{{}}} ",
                pairs.map(|(label, value)| format!("{label}=\"{value}\"")).join(",")
            );
            for Run { first, last, value } in runs {
                line.clear();
                line.extend_from_slice(series.as_bytes());
                write!(line, "{value} ")?;
                for time in (first..=last).step_by(self.step as usize) {
                    out.write_all(&line)?;
                    out.write_all(digits.format(time).as_bytes())?;
                    out.write_all(b"\n")?;
                }
            }
        }
        out.write_all(b"# EOF\n")?;
        out.flush()
    }
}

impl Series {
    fn key(&self) -> (usize, &[u8]) {
        (self.family, &self.labels)
    }

    fn write(&self, file: &mut impl Write) -> io::Result<()> {
        file.write_all(&self.labels)?;
        file.write_all(&[END_OF_LABELS])?;
        let runs = self.runs.iter().flat_map(|run| [run.first as u64, run.last as u64, run.value.to_bits()]);
        let mut words = [self.family as u64, self.runs.len() as u64].into_iter().chain(runs);
        words.try_for_each(|word| file.write_all(&word.to_ne_bytes()))
    }

    fn read(file: &mut BufReader<File>) -> io::Result<Option<Self>> {
        let mut labels = Vec::new();
        file.read_until(END_OF_LABELS, &mut labels)?;
        if labels.pop().is_none() {
            return Ok(None);
        }
        let mut word = || {
            let mut bytes = [0; 8];
            file.read_exact(&mut bytes).map(|()| u64::from_ne_bytes(bytes))
        };
        let (family, count) = (word()? as usize, word()?);
        let runs = (0..count)
            .map(|_| Ok(Run { first: word()? as i64, last: word()? as i64, value: f64::from_bits(word()?) }));
        Ok(Some(Self { family, labels, runs: runs.collect::<io::Result<_>>()? }))
    }
}

fn escaped(text: &[u8]) -> String {
    String::from_utf8_lossy(text).replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn every_sample_comes_out_once_and_in_order_however_often_it_is_spooled() {
        let steps = Steps { since: 60, until: 6000, step: 60 };
        for batch_bytes in [0, 2000, BATCH_BYTES] {
            let (mut random, mut expected) = (fastrand::Rng::with_seed(5), BTreeMap::new());
            let mut backfill = Backfill { batch_bytes, ..Backfill::new(steps) };
            for time in steps.times() {
                backfill.move_to(time).unwrap();
                for (family, table) in ["a", "b"].into_iter().cartesian_product(["x", "y\"\n\\", "z"]) {
                    backfill.family(family, "Help.");
                    if let value @ 0..3 = random.u8(0..4) {
                        backfill.sample([("table", table)], value.into());
                        expected.insert(
                            (family, table, time),
                            format!("{family}{{table={table:?}}} {value} {time}"),
                        );
                    }
                }
            }
            assert_eq!(backfill.spooled.is_empty(), batch_bytes == BATCH_BYTES);
            let mut text = Vec::new();
            backfill.write(&mut text).unwrap();
            let text = String::from_utf8(text).unwrap();
            let (comments, samples): (Vec<_>, Vec<_>) = text.lines().partition(|line| line.starts_with('#'));
            assert_eq!(samples, expected.values().collect_vec());
            assert_eq!(
                comments,
                ["# HELP a Help.", "# TYPE a gauge", "# HELP b Help.", "# TYPE b gauge", "# EOF"]
            );
        }
    }
}
