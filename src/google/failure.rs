//! Why a call failed, and whether to try again.

use std::error::Error;
use std::fmt;

use serde_json::Value;

/// `Display` gives only our own words, and is safe for logs and pages.
#[derive(Clone, PartialEq)]
pub struct Failure {
    /// Google's reason, or one of the constants below.
    pub reason: String,
    status: Option<u16>,
    summary: String,
    message: String,
    /// What was asked for, if that lies outside the project of its source.
    resource: Option<Box<str>>,
}

impl Failure {
    pub const CREDENTIALS: &str = "credentials";
    pub const NETWORK: &str = "network";
    pub const BAD_RESPONSE: &str = "badResponse";
    pub const TOO_LARGE: &str = "resultTooLarge";
    pub const DEADLINE: &str = "deadline";
    pub const PANIC: &str = "panic";

    pub fn own(reason: &str, summary: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            status: None,
            summary: summary.into(),
            message: String::new(),
            resource: None,
        }
    }

    pub fn bad_response(summary: impl Into<String>) -> Self {
        Self::own(Self::BAD_RESPONSE, summary)
    }

    pub fn deadline(allowed: std::time::Duration) -> Self {
        Self::own(Self::DEADLINE, format!("no result within {}", humantime::format_duration(allowed)))
    }

    /// A refusal by Google. A job that failed has no HTTP status.
    pub fn refusal(status: Option<u16>, reason: Option<&str>, message: &str) -> Self {
        let is_word = |text: &&str| {
            (1..=64).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphabetic() || c == '_')
        };
        let reason = match (reason.filter(is_word), status) {
            (Some(reason), _) => reason.to_owned(),
            (None, Some(status)) => format!("http{status}"),
            (None, None) => "unknown".to_owned(),
        };
        let summary = status.map_or("the job failed".to_owned(), |status| format!("HTTP {status}"));
        Self { reason, status, summary, message: message.chars().take(2000).collect(), resource: None }
    }

    /// Reads both of Google's error formats. A proxy's reply is neither.
    pub(super) fn from_reply(status: u16, body: &[u8]) -> Self {
        let reply: Value = serde_json::from_slice(body).unwrap_or_default();
        let error = &reply["error"];
        let listed = ["errors", "details"].into_iter().filter_map(|key| error[key].as_array());
        let reason = listed.flatten().find_map(|entry| entry["reason"].as_str());
        let message = error["message"].as_str().unwrap_or_default();
        Self::refusal(Some(status), reason.or(error["status"].as_str()), message)
    }

    /// Google's own text, which can quote data or a person's address: never log or serve it.
    pub fn private_message(&self) -> &str {
        &self.message
    }

    pub fn about(self, resource: Option<String>) -> Self {
        Self { resource: resource.map(Into::into), ..self }
    }

    pub fn resource(&self) -> Option<&str> {
        self.resource.as_deref()
    }

    pub fn status(&self) -> Option<u16> {
        self.status
    }

    pub fn is_not_found(&self) -> bool {
        self.status == Some(404)
    }

    /// Whether a read of fewer rows could succeed where this one failed.
    pub fn calls_for_a_smaller_read(&self) -> bool {
        let is_timeout = self.reason == "stopped" && self.message.contains("timed out");
        let reasons = [Self::TOO_LARGE, Self::DEADLINE, "timeout", "responseTooLarge", "resourcesExceeded"];
        is_timeout || reasons.contains(&self.reason.as_str())
    }

    pub fn is_spent_quota(&self) -> bool {
        matches!(self.reason.as_str(), "quotaExceeded" | "usageQuotaExceeded")
    }

    /// The reason decides first, because BigQuery reports rate limits as 403 and failed jobs as 400.
    pub fn is_transient(&self) -> bool {
        match self.reason.as_str() {
            "backendError"
            | "internalError"
            | "badGateway"
            | "rateLimitExceeded"
            | "apiLimitExceeded"
            | "jobBackendError"
            | "jobInternalError"
            | "jobRateLimitExceeded"
            | Self::NETWORK
            | Self::BAD_RESPONSE
            | Self::DEADLINE => true,
            "bytesBilledLimitExceeded" => false,
            _ if self.is_spent_quota() => false,
            _ => matches!(self.status, Some(401 | 408 | 429 | 500 | 502..=504)),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.reason, self.summary)
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub(super) fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        if error.is_decode() {
            // The parser's own words would quote the reply.
            return Self::bad_response("the reply was cut short or is not the API's JSON");
        }
        let innermost = causes(&error).last().map(ToString::to_string);
        Self::own(Self::NETWORK, innermost.unwrap_or_default())
    }
}
