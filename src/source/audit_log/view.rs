//! The name of a log view, through which the logs of many projects are read.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq)]
pub struct LogView {
    pub project: String,
    pub location: String,
    pub bucket: String,
    pub name: String,
}

impl FromStr for LogView {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The parts are printed in a command that the operator will paste.
        let is_name = |part: &&str| {
            !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
        };
        let parts: Vec<&str> = text.trim().split('/').collect();
        match parts[..] {
            ["projects", project, "locations", location, "buckets", bucket, "views", name]
                if parts.iter().all(is_name) =>
            {
                let [project, location, bucket, name] = [project, location, bucket, name].map(String::from);
                Ok(Self { project, location, bucket, name })
            }
            _ => Err(format!(
                "{text:?} is not a log view; write projects/PROJECT/locations/LOCATION/buckets/BUCKET/views/VIEW"
            )),
        }
    }
}

impl fmt::Display for LogView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { project, location, bucket, name } = self;
        write!(f, "projects/{project}/locations/{location}/buckets/{bucket}/views/{name}")
    }
}
