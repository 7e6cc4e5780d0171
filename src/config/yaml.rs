//! Reads a YAML file as people save it, and words the errors.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use config::{ConfigError, File, FileFormat, Source, Value, ValueKind};
use serde::de::DeserializeOwned;

use crate::human;

const MAX_BYTES: u64 = 1 << 20;

pub fn read(path: &Path) -> anyhow::Result<impl Source + Send + Sync + use<>> {
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path).context("cannot open the file")?;
    file.take(MAX_BYTES + 1).read_to_end(&mut bytes).context("cannot read the file")?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "the file is larger than 1 MiB");
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok(File::from_str(&text, FileFormat::Yaml))
}

/// `reshape` may rewrite each value, given its key, before it is typed.
pub fn parse<T: DeserializeOwned>(
    sources: config::ConfigBuilder<config::builder::DefaultState>,
    reshape: fn(&str, Value) -> Value,
) -> anyhow::Result<T> {
    let tree = sources.build().map_err(|error| anyhow!("not valid YAML: {}", describe(error)))?;
    tidy(tree.cache, reshape).try_deserialize().map_err(|error| anyhow!(describe(error)))
}

/// A key without a value, as when all its lines are commented out, counts as absent.
fn tidy(mut value: Value, reshape: fn(&str, Value) -> Value) -> Value {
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
