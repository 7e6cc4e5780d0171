//! Generates `docs/quotas.md` from the catalogue, and fails if the file has drifted.

use std::fmt::Write;

use bigquery_quota_exporter::quota::catalogue;
use bigquery_quota_exporter::quota::catalogue::entry::{Diagnosis, Quota};

const INTRODUCTION: &str = include_str!("reference_introduction.md");

/// Each diagnosis is printed once, under the first quota that uses it.
fn entry(page: &mut String, quota: &Quota) -> std::fmt::Result {
    let [per, accuracy] = [quota.per.as_str(), quota.accuracy.as_str()].map(|name| name.replace('_', " "));
    writeln!(page, "\n### {}\n\n**{}.** {}\n", quota.id, quota.title, quota.counts)?;
    writeln!(page, "| Default limit | Per | Class | Accuracy | Raisable |\n|---|---|---|---|---|")?;
    let (limit, class, raise) = (quota.default_in_words(), quota.class.as_str(), quota.raise.as_str());
    writeln!(page, "| [{limit}]({}) | {per} | {class} | {accuracy} | {raise} |\n", quota.url())?;
    quota.remedy.iter().try_for_each(|step| writeln!(page, "- {step}"))?;

    let first = catalogue::all().find(|other| other.diagnosis == quota.diagnosis).unwrap_or(quota);
    match quota.diagnosis {
        _ if first.id != quota.id => writeln!(page, "\nFind the cause as for [{0}](#{0}).", first.id),
        Diagnosis::Sql(sql) => writeln!(page, "\nFind the cause:\n\n```sql\n{sql}```"),
        Diagnosis::AuditLog(filter) => {
            writeln!(page, "\nFind the cause in Logs Explorer:\n\n```\n{filter}```")
        }
    }
}

#[test]
fn the_quota_reference_matches_the_catalogue() -> Result<(), Box<dyn std::error::Error>> {
    let mut page = String::from(INTRODUCTION);
    for (section, quotas) in &catalogue::SECTIONS {
        writeln!(page, "\n## {section}")?;
        quotas.iter().try_for_each(|quota| entry(&mut page, quota))?;
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/quotas.md");
    if std::env::var_os("UPDATE_GOLDEN").is_some() {
        std::fs::write(path, &page)?;
    }
    assert!(std::fs::read_to_string(path)? == page, "docs/quotas.md has drifted; run with UPDATE_GOLDEN=1");
    Ok(())
}
