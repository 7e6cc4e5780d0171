//! What the sources need in order to name an error, and to group errors without their free text.

use std::sync::LazyLock;

use itertools::Itertools;

use super::{classify, reasons};
use crate::quota::catalogue;

/// Shorter words would turn up in file names, and split the groups for nothing.
const SHORTEST_PHRASE: usize = 8;

/// The id of the quota behind an error, or else the name of a cause that has no reason of its own.
pub fn name_error(reason: &str, location: &str, message: &str) -> Option<&'static str> {
    classify::label(reason, location, message).or_else(|| {
        let words = classify::words(message);
        let is_said = |phrase: &&str| classify::find(&words, phrase).is_some();
        reasons::SPECIFIC.iter().find(|cause| cause.says.iter().any(is_said)).map(|cause| cause.names[0])
    })
}

/// A regular expression for every phrase that [`name_error`] looks for, in text that has only
/// lower-case letters and single spaces. SQL groups errors by its matches and returns one sample
/// of each group, so the classifier stays the only one.
pub fn pattern() -> &'static str {
    static PATTERN: LazyLock<String> = LazyLock::new(|| {
        let of_quotas = catalogue::all().flat_map(|quota| quota.says.iter().chain(quota.begins));
        let phrases = of_quotas.chain(reasons::SPECIFIC.iter().flat_map(|cause| cause.says));
        let letters = |piece: &str| {
            piece.split(|c: char| !c.is_ascii_lowercase()).filter(|word| !word.is_empty()).join(" ")
        };
        let pieces = phrases
            .flat_map(|phrase| phrase.split('*'))
            .map(letters)
            .filter(|piece| piece.len() >= SHORTEST_PHRASE);
        // Of the alternatives that match in one place, the first is taken, so the longest must lead.
        pieces.sorted_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b))).dedup().join("|")
    });
    &PATTERN
}
