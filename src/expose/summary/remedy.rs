//! Fits the catalogue's remedy for a quota to what one subject's jobs show.

use crate::human;
use crate::job::{JobType, Work};
use crate::quota::catalogue::entry::{Class, Unit};
use crate::quota::reading::{IngestAdvice, Reading, Writer};
use crate::quota::select::PEOPLE;

/// A writer is taken to retry in a loop if this share of its jobs failed.
const RETRY_LOOP_SHARE: f64 = 0.1;
const STAGING_WORDS: [&str; 5] = ["tmp", "temp", "stg", "stage", "staging"];

/// What the jobs show. Where they show nothing, `writer` is `None` and every step may apply.
struct Evidence<'a> {
    reading: &'a Reading,
    writer: Option<&'a Writer>,
    is_staging: bool,
}

type Test = fn(&Evidence<'_>) -> bool;

/// The catalogue's steps that do not always apply, by their first words.
const CONDITIONAL_STEPS: [(&str, Test); 7] = [
    ("Batch small loads", |seen| seen.may_be(|writer| writer.kind.job_type == JobType::Load)),
    ("Send frequent appends", |seen| {
        !seen.is_staging
            && seen.may_be(|writer| {
                writer.kind.job_type == JobType::Load
                    || matches!(writer.kind.as_str(), "INSERT" | "LOAD_DATA")
            })
    }),
    // Where the writers are known, one that retries is named instead.
    ("Stop a writer that retries", |seen| seen.writer.is_none()),
    ("Partition the table", |seen| !seen.is_staging && seen.reading.guess.is_none()),
    ("If jobs do not explain it", |seen| seen.reading.ratio() < Some(1.0)),
    ("Above 80% sustained", |seen| seen.reading.advice == Some(IngestAdvice::MoreQuota)),
    ("Below 80% sustained", |seen| seen.reading.advice == Some(IngestAdvice::RetrySpikes)),
];

impl Evidence<'_> {
    fn may_be(&self, test: fn(&Writer) -> bool) -> bool {
        self.writer.is_none_or(test)
    }

    fn retry_loop(&self) -> Option<String> {
        let writers = &self.reading.details.as_ref()?.writers;
        let is_looping = |writer: &&Writer| writer.failed > (writer.usage * RETRY_LOOP_SHARE).max(1.0);
        let writer = writers.iter().find(is_looping)?;
        let counts_jobs =
            self.reading.quota.class == Class::Daily && matches!(self.reading.quota.unit, Unit::Count(_));
        counts_jobs.then(|| {
            let (name, failed) = (writer.name_in_words(), human::count(writer.failed));
            format!("Mend or stop the retries of {name}: {failed} of its jobs failed, and they count too.")
        })
    }

    /// The other steps take a change of code, for which a subject that pages has no time.
    fn first_aid(&self) -> Option<String> {
        let cause = self.reading.cause.as_ref().filter(|_| self.reading.status.pages())?;
        let name = cause.workload.as_ref().or(cause.consumer.as_ref().filter(|name| **name != *PEOPLE))?;
        let frees_room = matches!(self.reading.quota.class, Class::Daily | Class::Queue);
        frees_room.then(|| format!("First pause or slow {name}, if that work can wait."))
    }

    /// The steps that only the kind of job or of table can suggest.
    fn for_table(&self) -> Option<&'static str> {
        let class = self.reading.quota.class;
        let kind = &self.writer.filter(|_| self.reading.subject.table.is_some())?.kind;
        Some(match (class, kind.work, kind.as_str()) {
            (Class::Rate, Work::Define, _) => {
                "Put the changes into one statement, such as one ALTER TABLE with many ADD COLUMN clauses, \
                 and skip those that change nothing."
            }
            (Class::Daily | Class::Rate, Work::Write, _) if self.is_staging => {
                "This looks like a staging table that is reused. Give it a fresh name in each run: the \
                 count follows the name, so dropping the table resets nothing."
            }
            (Class::Daily, _, "CREATE_TABLE_AS_SELECT" | "SELECT") => {
                "Write the query's result less often, or write it with INSERT or MERGE, which this limit \
                 does not count."
            }
            (Class::Daily | Class::Rate, _, "COPY") => {
                "Copy less often: one copy job takes many source tables."
            }
            _ => return None,
        })
    }
}

impl Reading {
    /// What to do, the most particular step first.
    pub fn remedy(&self) -> Vec<String> {
        let writers = self.details.iter().flat_map(|details| &details.writers);
        let is_cause = |writer: &&Writer| {
            self.cause.as_ref().is_none_or(|cause| {
                cause.consumer == writer.user && cause.job_project.as_ref() == Some(&writer.job_project)
            })
        };
        let is_staging_name = |name: &str| {
            let mut words = name.split(|c: char| !c.is_ascii_alphabetic());
            name == "airbyte_internal" || words.any(|word| STAGING_WORDS.contains(&&*word.to_lowercase()))
        };
        let seen = Evidence {
            reading: self,
            writer: writers.clone().find(is_cause).or(writers.clone().next()),
            is_staging: self
                .subject
                .dataset
                .iter()
                .chain(&self.subject.table)
                .any(|name| is_staging_name(name)),
        };
        let verdict = self.advice.map(|advice| match advice {
            IngestAdvice::MoreQuota => "Over the last day, this traffic has needed more quota than it has.",
            IngestAdvice::RetrySpikes => {
                "Over the last day, the quota has been enough for the steady traffic."
            }
        });
        let applies = |step: &&str| {
            CONDITIONAL_STEPS.iter().all(|(start, test)| !step.starts_with(start) || test(&seen))
        };
        let general = self.quota.remedy.iter().copied().filter(applies);
        let steps = seen.for_table().into_iter().chain(verdict).chain(general);
        seen.retry_loop().or_else(|| seen.first_aid()).into_iter().chain(steps.map(Into::into)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::quota::catalogue;

    #[test]
    fn every_conditional_step_is_still_in_the_catalogue() {
        for (start, _) in CONDITIONAL_STEPS {
            assert!(
                catalogue::all().flat_map(|quota| quota.remedy).any(|step| step.starts_with(start)),
                "{start}"
            );
        }
    }
}
