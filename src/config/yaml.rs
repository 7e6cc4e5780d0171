//! Reads a YAML file as people save it, and words the errors.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use config::{ConfigError, Map, Source, Value, ValueKind};
use serde::de::DeserializeOwned;
use serde_saphyr::budget::BudgetBreach;

use crate::human;

const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 16;
/// These two count what aliases expand to, so they bound the memory that a file can take.
const MAX_VALUES: usize = 200_000;
const MAX_EXPANDED_BYTES: usize = 4 * MAX_BYTES;
const MAX_TOP_KEY_BYTES: usize = 100;

/// An entry of these lists applies to everything that its keys do not rule out.
const RULE_LISTS: [&str; 4] = ["limits", "thresholds", "owners", "ignore"];
/// Taking one of these as absent when it is blank would widen its entry.
const RULE_KEYS: [&str; 6] = ["quota", "project", "location", "dataset", "table", "owner"];

type Reshape = fn(&str, Value) -> Value;

#[derive(Clone, Debug)]
struct Document(Map<String, Value>);

impl Source for Document {
    fn clone_into_box(&self) -> Box<dyn Source + Send + Sync> {
        Box::new(self.clone())
    }

    fn collect(&self) -> Result<Map<String, Value>, ConfigError> {
        Ok(self.0.clone())
    }
}

pub fn read(path: &Path) -> anyhow::Result<impl Source + Send + Sync + use<>> {
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path).context("cannot open the file")?;
    file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).context("cannot read the file")?;
    ensure!(bytes.len() <= MAX_BYTES, "the file is larger than 1 MiB");
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let root: Value = serde_saphyr::from_str_with_options(&text, options())
        .map_err(|error| describe_syntax(&error, &text))?;
    let keys = match root.kind {
        ValueKind::Table(keys) => keys,
        ValueKind::Nil => Map::new(),
        _ => bail!("expected keys with values, as in `key: value`"),
    };
    // The `config` crate takes a top key as a path, and would build any list or depth that it spells.
    if let Some(key) = keys.keys().find(|key| key.contains('[') || key.len() > MAX_TOP_KEY_BYTES) {
        bail!("unknown key `{key:.MAX_TOP_KEY_BYTES$}`");
    }
    Ok(Document(keys))
}

fn options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            // Past the 1,024 characters that the scanner reads ahead, so that `max_depth` is met first.
            flow_nesting_limit: 2048,
            max_nodes: MAX_VALUES,
            max_total_scalar_bytes: MAX_EXPANDED_BYTES,
            max_recorded_anchor_events: MAX_VALUES,
            // One anchor that is merged into every entry of a long list is no attack.
            enforce_alias_anchor_ratio: false,
        },
        // The lines around a mistake can hold a secret.
        with_snippet: false,
        // Tables may be called `007`, `2024_01` or `no`.
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        strict_booleans: true,
        // `!include` or `!env` would otherwise be dropped, and their argument taken as the value.
        reject_unsupported_tags: true,
    }
}

fn describe_syntax(error: &serde_saphyr::Error, text: &str) -> anyhow::Error {
    let line = error.location().map(|at| format!(" at line {}", at.line())).unwrap_or_default();
    match error.budget_breach() {
        Some(BudgetBreach::Depth { .. }) => anyhow!("nested more than {MAX_DEPTH} levels deep{line}"),
        Some(_) => anyhow!(
            "too large{line}: with its aliases expanded, a file may hold {} values and {}",
            human::count(MAX_VALUES as f64),
            human::binary_bytes(MAX_EXPANDED_BYTES as f64)
        ),
        None => {
            // Text copied from a web page has these, and no editor shows them.
            let odd_line = text.lines().position(|line| line.contains('\u{a0}'));
            let hint = odd_line.map(|index| format!("; line {} has a no-break space", index + 1));
            let cause = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            anyhow!("not valid YAML: {cause}{}", hint.unwrap_or_default())
        }
    }
}

/// `reshape` may rewrite each value, given its key, before it is typed.
pub fn parse<T: DeserializeOwned>(
    sources: config::ConfigBuilder<config::builder::DefaultState>,
    reshape: Reshape,
) -> anyhow::Result<T> {
    let tree = sources.build().map_err(|error| anyhow!(describe(error)))?.cache;
    if let ValueKind::Table(keys) = &tree.kind {
        for (list, entries) in RULE_LISTS.iter().filter_map(|list| keys.get_key_value(*list)) {
            check_rules(list, entries)?;
        }
    }
    tidy(tree, reshape).try_deserialize().map_err(|error| anyhow!(describe(error)))
}

/// A template whose variable was not set leaves a blank, which must not come to mean "all".
fn check_rules(list: &str, entries: &Value) -> anyhow::Result<()> {
    let entries = match &entries.kind {
        ValueKind::Nil => &[],
        ValueKind::Array(entries) => entries.as_slice(),
        _ => std::slice::from_ref(entries),
    };
    for (index, entry) in entries.iter().enumerate() {
        if let ValueKind::Table(keys) = &entry.kind
            && let Some(key) = RULE_KEYS.iter().find(|key| keys.get(**key).is_some_and(is_blank))
        {
            bail!("{list}[{index}].{key}: is blank; give it a value, or remove the key");
        }
        ensure!(!is_blank(entry), "{list}[{index}]: the entry is empty; fill it in, or remove it");
    }
    Ok(())
}

fn is_blank(value: &Value) -> bool {
    match &value.kind {
        ValueKind::Nil => true,
        ValueKind::String(text) => text.trim().is_empty(),
        ValueKind::Array(items) => items.iter().all(is_blank),
        ValueKind::Table(keys) => keys.values().all(is_blank),
        _ => false,
    }
}

/// A key without a value, as when all its lines are commented out, counts as absent.
fn tidy(mut value: Value, reshape: Reshape) -> Value {
    let is_given = |value: &Value| !matches!(value.kind, ValueKind::Nil);
    value.kind = match value.kind {
        ValueKind::Table(table) => {
            let given = table.into_iter().filter(|(_, value)| is_given(value));
            let tidied = given.map(|(key, value)| (key.clone(), tidy(reshape(&key, value), reshape)));
            ValueKind::Table(tidied.collect())
        }
        ValueKind::Array(items) => {
            ValueKind::Array(items.into_iter().filter(is_given).map(|item| tidy(item, reshape)).collect())
        }
        scalar => scalar,
    };
    value
}

fn describe(error: ConfigError) -> String {
    let keyed = |key: Option<String>, cause: String| match key {
        // The crate leaves out the dot after a list index.
        Some(key) => format!("{}: {cause}", key.replace("].", "]").replace(']', "].").trim_end_matches('.')),
        None => cause,
    };
    match error {
        ConfigError::At { error, key, .. } => keyed(key, describe(*error)),
        ConfigError::Type { unexpected, expected, key, .. } => {
            keyed(key, mismatch(&unexpected.to_string(), expected))
        }
        ConfigError::NotFound(key) => keyed(Some(key), "is required".into()),
        ConfigError::Message(message) => {
            match message.strip_prefix("invalid type: ").and_then(|rest| rest.rsplit_once(", expected ")) {
                Some((found, expected)) => mismatch(found, expected),
                None => suggest(&message).unwrap_or(message),
            }
        }
        other => other.to_string(),
    }
}

/// Leaves out the value that was found, which could be a secret pasted in the wrong place.
fn mismatch(found: &str, expected: &str) -> String {
    let kind = found.split(['"', '`']).next().unwrap_or_default().trim();
    let expected = if expected.starts_with("struct ") { "a map" } else { expected };
    format!("expected {expected}, found {kind}")
}

/// Rewords serde's "unknown field `a`, expected one of `b`, `c`".
fn suggest(message: &str) -> Option<String> {
    let what = if message.starts_with("unknown field `") {
        "key"
    } else {
        message.starts_with("unknown variant `").then_some("value")?
    };
    let (typed, expected) = message.split_once('`')?.1.rsplit_once("`, expected ")?;
    let known: Vec<&str> = expected.split('`').skip(1).step_by(2).collect();
    Some(match human::nearest(typed, known.iter().copied()) {
        Some(nearest) => format!("unknown {what} `{typed}`; did you mean `{nearest}`?"),
        None => format!("unknown {what} `{typed}`; supported here: {}", known.join(", ")),
    })
}
