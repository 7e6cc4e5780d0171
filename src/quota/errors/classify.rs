//! Names the quota behind an error message.
//!
//! Messages and phrases are compared as lower-case words, where `#` is a number and `*` is any
//! run of words. The longest phrase wins, so the catalogue's order does not matter.
//!
//! Text from users must not count. So names are cut out first; a `says` phrase needs a reason
//! that only Google gives, unlike `invalidQuery`, which carries the text of `ERROR()`; and a
//! `begins` phrase must open the message, where nothing can be quoting it.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::quota::catalogue::entry::{Class, Quota};
use crate::quota::catalogue::{self, OTHER};

const QUOTA_REASONS: [&str; 5] =
    ["quotaExceeded", "usageQuotaExceeded", "rateLimitExceeded", "jobRateLimitExceeded", "apiLimitExceeded"];

const RESOURCE_REASONS: [&str; 4] =
    ["resourcesExceeded", "responseTooLarge", "billingTierLimitExceeded", "bytesBilledLimitExceeded"];
const DISTINCT_WORDS: usize = 5;

/// What Google puts before a message that it passes on.
const WRAPPERS: [&str; 7] = [
    "invalid schema update ",
    "query error ",
    "resources exceeded during query execution ",
    "error while reading table error message ",
    "error while reading data error message ",
    "json parsing error in row starting at position # ",
    "csv processing encountered too many errors giving up ",
];

/// Each match is replaced by its groups. As one alternation, these would take quadratic time.
static NAMES: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [
        r"(your (?:table|project|dataset)):.*( exceeded quota)",
        r"(error while reading table):.*?(, error message)",
        r"(outstanding against| entity:).*",
        r"(?:https?|gs)://[!-~]+|[a-z0-9_.-]+[:.][a-z0-9_]+\.[a-z0-9_$-]+",
    ]
    .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
});

static QUOTED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"'[^']*'|"[^"]*"|`[^`]*`"#).expect("the pattern is valid"));

/// Lower-case words without names, each with a space on both sides.
pub fn words(text: &str) -> String {
    let mut text = text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    for names in NAMES.iter() {
        if names.is_match(&text) {
            text = names.replace_all(&text, "$1$2 ").into_owned();
        }
    }
    let mut words = String::from(" ");
    for word in text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        let is_number = word.starts_with(|c: char| c.is_ascii_digit());
        if !(is_number && words.ends_with("# ")) {
            words.push_str(if is_number { "#" } else { word });
            words.push(' ');
        }
    }
    words
}

/// Where `phrase` starts in `words`.
pub fn find(words: &str, phrase: &str) -> Option<usize> {
    span(words, phrase).map(|span| span.start)
}

/// From the space before `phrase` to the one after it.
pub(super) fn span(words: &str, phrase: &str) -> Option<Range<usize>> {
    let (mut start, mut from) = (None, 0);
    for piece in phrase.split(" * ") {
        let rest = &words[from..];
        let is_whole = |at: &usize| rest[..*at].ends_with(' ') && rest[at + piece.len()..].starts_with(' ');
        let at = rest.match_indices(piece).map(|(at, _)| at).find(is_whole)?;
        start.get_or_insert(from + at - 1);
        from += at + piece.len();
    }
    Some(start?..from)
}

fn best(matches: impl Fn(&Quota, &str, bool) -> bool) -> Option<&'static Quota> {
    let phrases = catalogue::all().flat_map(|quota| {
        let says = quota.says.iter().map(move |&phrase| (quota, phrase, false));
        says.chain(quota.begins.iter().map(move |&phrase| (quota, phrase, true)))
    });
    let found = phrases.filter(|&(quota, phrase, opens)| matches(quota, phrase, opens));
    found.max_by_key(|(_, phrase, _)| phrase.len()).map(|(quota, ..)| quota)
}

/// For an error as the API or JOBS gives it. `location` can hold Google's own id for the quota.
pub fn classify(reason: &str, location: &str, message: &str) -> Option<&'static Quota> {
    let is_quota_reason = QUOTA_REASONS.contains(&reason);
    let is_googles_text = is_quota_reason || RESOURCE_REASONS.contains(&reason);
    let known = |text: &str| {
        let words = words(text);
        let mut opening = 0;
        while let Some(wrapper) = WRAPPERS.iter().find(|wrapper| words[opening + 1..].starts_with(**wrapper))
        {
            opening += wrapper.len();
        }
        best(|quota, phrase, opens| match (is_googles_text, opens) {
            (true, _) => find(&words, phrase).is_some(),
            // A user's own ERROR() could open with a short phrase by chance, and must not page.
            _ if reason == "invalidQuery"
                && quota.class != Class::PerJob
                && phrase.split(' ').count() < DISTINCT_WORDS =>
            {
                false
            }
            (false, true) => find(&words[opening..], phrase) == Some(0),
            (false, false) => false,
        })
    };
    // Only a quota error puts the name of a quota in quotes.
    let message = if is_quota_reason { message.into() } else { QUOTED.replace_all(message, " ") };
    // A cancelled job's message is about the user's own timeout or request.
    let quota = (reason != "stopped").then(|| known(&message)).flatten();
    let quota = quota.or_else(|| is_quota_reason.then(|| known(location)).flatten());
    quota.or(is_quota_reason.then_some(&OTHER))
}

/// The form in which the sources take the classifier.
pub fn label(reason: &str, location: &str, message: &str) -> Option<&'static str> {
    classify(reason, location, message).map(|quota| quota.id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_phrase_names_its_own_quota() {
        for quota in catalogue::all() {
            for (phrases, reason) in [(quota.says, "quotaExceeded"), (quota.begins, "invalid")] {
                for phrase in phrases {
                    let message = phrase.replace('#', "1,024.5").replace('*', "so and so").to_uppercase();
                    assert_eq!(label(reason, "", &message), Some(quota.id), "{phrase}");
                }
            }
        }
    }

    #[test]
    fn a_name_that_quotes_a_quota_does_not_count() {
        let cases = [
            (
                "quotaExceeded",
                "Your table: p:d.Number of partition modifications to a column partitioned table \
                 exceeded quota for streaming insert rows per second.",
                Some("streaming_rows_per_table"),
            ),
            ("quotaExceeded", "Your table p:d.QueryUsagePerDay is over a new quota", Some("other")),
            (
                "resourcesExceeded",
                "Too many DML statements outstanding against table p:d.exceeded quota for \
                 imports or query appends per table and then some, limit is 20",
                Some("dml_queued_per_table"),
            ),
            ("invalidQuery", "Your table exceeded quota for imports or query appends per table", None),
            ("invalidQuery", "Syntax error: Unexpected 'Too many fields: 3' at [1:1]", None),
            (
                "invalid",
                "Error while reading data, error message: Bad int 'Row size is larger than: 5'",
                None,
            ),
            ("invalidQuery", "Too many fields: 7 in record 12, expected 5", None),
            ("invalidQuery", "Query error: Too many columns (12) in vendor file", None),
            ("resourcesExceeded", "Sheets is overloaded for spreadsheet 'free storage report'", None),
            ("notFound", "Not found: Table p:d.request too large", None),
            ("stopped", "Operation timed out after 6.0 hours", None),
        ];
        for (reason, message, quota) in cases {
            assert_eq!(label(reason, "", message), quota, "{message}");
        }
    }

    #[test]
    fn wording_may_drift_and_be_wrapped() {
        let cases = [
            (
                "invalidQuery",
                "",
                "Query error: Too many partitions produced by query, allowed 4000 at [2:1]",
                "partitions_per_job",
            ),
            (
                "quotaExceeded",
                "",
                "partition modifications to a\r\n  column-partitioned table",
                "partition_modifications_column_per_day",
            ),
            (
                "quotaExceeded",
                "",
                "exceeded quota for Number of partition modifications to a table",
                "partition_modifications_ingestion_per_day",
            ),
            ("quotaExceeded", "load_job_per_table.long", "Entirely new words", "table_modifications_per_day"),
            (
                "usageQuotaExceeded",
                "",
                "custom quota for QueryUsagePerUserPerDay",
                "query_usage_per_user_per_day",
            ),
            ("invalid", "", "Invalid schema update. Too many fields: 10090", "columns_per_table"),
            (
                "invalidQuery",
                "",
                "Too many DML statements outstanding against table t",
                "dml_queued_per_table",
            ),
            ("resourcesExceeded", "", "The statement was queued for too long", "dml_queued_per_table"),
            (
                "resourcesExceeded",
                "",
                "Table p:d.t will have 10500 partitions when the job finishes",
                "partitions_per_table",
            ),
            (
                "resourcesExceeded",
                "",
                "UDF out of memory.; Failed to read Parquet file /bigstore/b/f.parquet. This might happen",
                "parquet_load_memory",
            ),
            (
                "invalid",
                "",
                "Error while reading data, error message: Total CSV data size exceeds max allowed size",
                "load_size",
            ),
            ("apiLimitExceeded", "", "", "other"),
        ];
        for (reason, location, message, quota) in cases {
            assert_eq!(label(reason, location, message), Some(quota), "{message}");
        }
    }

    #[test]
    fn no_text_makes_it_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces =
            ["İ", "売", " ", "#", "*", ":", ".", "1", "query error", "your table", "too many fields", "\0"];
        for _ in 0..2000 {
            let text: String =
                (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert!(label("quotaExceeded", &text, &text).is_some());
            label("invalid", "", &text);
        }
    }
}
