//! Google's error reasons and ingestion codes, for errors that no one quota explains.

use super::connectivity::CONNECTIVITY;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    WithBackoff,
    AsNewJob,
    Later,
    AfterMidnight,
    IfSmaller,
    No,
    Unknown,
}

pub struct Reason {
    /// The first is Google's, where Google has one; the others mean the same.
    pub names: &'static [&'static str],
    /// How its messages read, in the form of [`super::classify::words`].
    pub says: &'static [&'static str],
    pub meaning: &'static str,
    pub retry: Retry,
    pub advice: &'static str,
}

impl Retry {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::WithBackoff => "Yes, with exponential backoff.",
            Self::AsNewJob => "Yes, with exponential backoff and a new job id.",
            Self::Later => "Yes, but only after ten minutes or more.",
            Self::AfterMidnight => "Only after midnight in Los Angeles, or once the quota is raised.",
            Self::IfSmaller => "Yes, as smaller requests.",
            Self::No => "No: the same request gets the same answer.",
            Self::Unknown => "Unknown: it depends on the limit.",
        }
    }
}

pub(super) const fn reason(
    names: &'static [&'static str],
    says: &'static [&'static str],
    retry: Retry,
    meaning: &'static str,
    advice: &'static str,
) -> Reason {
    Reason { names, says, meaning, retry, advice }
}

const IF_IT_LASTS: &str =
    "If over 10% of requests fail, or one request always does, contact Google's support.";
const READ_MESSAGE: &str = "The message names the limit; `explain` with no argument lists those known.";

/// Errors with a cause of their own, although they come under a wider reason.
pub static SPECIFIC: &[Reason] = &[
    reason(
        &["streamingBuffer"],
        &["rows in the streaming buffer"],
        Retry::Later,
        "UPDATE, DELETE or MERGE touched rows that were streamed in the last minutes, or rarely the last 90.",
        "Filter the statement to older rows, or stream through the Storage Write API, whose rows DML can change.",
    ),
    reason(
        &["concurrentUpdate"],
        &["due to concurrent update"],
        Retry::AsNewJob,
        "Two statements or transactions changed the same partitions at once.",
        "Run them one after another, or let each filter on partitions of its own.",
    ),
    reason(
        &["OFFSET_ALREADY_EXISTS", "ALREADY_EXISTS"],
        &["offset already exists", "offset is within stream"],
        Retry::No,
        "The Write API already holds the rows at this offset: an earlier attempt arrived.",
        "Ignore it, and go on with the next offset.",
    ),
    reason(
        &["OFFSET_OUT_OF_RANGE", "OUT_OF_RANGE"],
        &["offset out of range", "offset is beyond stream"],
        Retry::WithBackoff,
        "The offset is past the end of the write stream, because an earlier append failed.",
        "Send everything again from the last append that succeeded.",
    ),
    reason(
        &["SCHEMA_MISMATCH_EXTRA_FIELDS", "SCHEMA_MISMATCH_EXTRA_FIELD", "SCHEMA_INCOMPATIBLE"],
        &["schema mismatch extra fields", "schema mismatch extra field", "input schema has more fields"],
        Retry::No,
        "The rows have fields that the table lacks.",
        "Add the columns first. The Write API sees them after some minutes, and only on a new connection.",
    ),
    reason(
        &[
            "STREAM_FINALIZED",
            "STREAM_ALREADY_COMMITTED",
            "STREAM_NOT_FOUND",
            "INVALID_STREAM_STATE",
            "INVALID_STREAM_TYPE",
        ],
        &["stream has been finalized", "stream is already finalized"],
        Retry::No,
        "The write stream is closed, is gone, or is of a type that does not allow the call.",
        "Create a new stream, or use the default one.",
    ),
    reason(
        &["grpcMessageSize"],
        &["received message larger than max", "grpc message exceeds maximum size"],
        Retry::No,
        "A reply was larger than the client's own gRPC channel accepts. No BigQuery limit was met.",
        "Raise the channel's maximum message size, or upgrade the client library.",
    ),
    reason(
        &["sheetsOverloaded"],
        &["sheets service overloaded"],
        Retry::AsNewJob,
        "Google Sheets could not serve the spreadsheet behind an external table. No BigQuery limit was met.",
        "Run fewer queries on the sheet at once, simplify its formulas, or copy it to a table on a schedule.",
    ),
];

pub static GENERAL: &[Reason] = &[
    reason(
        &["accessDenied", "ACCESS_DENIED", "PERMISSION_DENIED"],
        &[
            "access denied table",
            "access denied dataset",
            "access denied project",
            "access denied bigquery",
            "access denied job",
            "access denied file",
            "access denied routine",
            "the caller does not have permission",
        ],
        Retry::No,
        "The caller lacks a permission, or tried to change something read-only.",
        "Ask the owner to grant the permission that the message names. The audit log shows the caller.",
    ),
    reason(
        &["apiLimitExceeded"],
        &["api limit exceeded"],
        Retry::WithBackoff,
        "A burst of API calls, or of policy or metastore lookups behind them, was throttled.",
        "Spread the calls out. Google's support can raise the limit.",
    ),
    reason(
        &["attributeError"],
        &[],
        Retry::No,
        "Your own code used an attribute that the object does not have.",
        "Check the name against the version of the library in use.",
    ),
    reason(
        &["backendError", "UNAVAILABLE", "CONNECTION_ERROR"],
        &["backend error", "error encountered during execution retrying may solve", "task is overloaded"],
        Retry::WithBackoff,
        "BigQuery is shedding load or has a fault. A job that reports it changed nothing. After \
         jobs.insert the job may exist, so repeat the call with the same job id.",
        IF_IT_LASTS,
    ),
    reason(
        &["badRequest"],
        &[],
        Retry::No,
        "The request cannot be carried out as sent. Most often DML touched freshly streamed rows.",
        "Read the message. For streamed rows, see `explain streamingBuffer`.",
    ),
    reason(
        &["billingNotEnabled", "BILLING_NOT_ENABLED"],
        &["billing has not been enabled"],
        Retry::No,
        "The project has no billing account, and the sandbox does not allow this.",
        "Attach a billing account to the project.",
    ),
    reason(
        &["billingTierLimitExceeded"],
        &[],
        Retry::No,
        "An on-demand query used too much CPU for the bytes that it scanned.",
        "See `explain on_demand_cpu_ratio`.",
    ),
    reason(
        &["blocked"],
        &[],
        Retry::No,
        "Google has barred this operation for the time being, usually to protect the service.",
        "Contact Google's support.",
    ),
    reason(
        &["bytesBilledLimitExceeded"],
        &[],
        Retry::No,
        "The query would bill more than the cap that its sender set.",
        "See `explain maximum_bytes_billed`.",
    ),
    reason(
        &["conditionNotMet", "PreconditionFailed"],
        &["precondition check failed"],
        Retry::WithBackoff,
        "The table or dataset changed after the client read it, so the ETag in the update is stale.",
        "Fetch it again before each retry, and make the change on the fresh copy.",
    ),
    reason(
        &["DEADLINE_EXCEEDED", "DeadlineExceeded"],
        &["deadline exceeded", "did not complete within the designated timeout"],
        Retry::WithBackoff,
        "The caller's own deadline passed. A job that it started may still be running.",
        "Set a longer deadline, and look the job up by its id before you send it again.",
    ),
    reason(
        &["duplicate"],
        &[
            "already exists table",
            "already exists dataset",
            "already exists job",
            "already exists routine",
            "already exists model",
        ],
        Retry::No,
        "The job, dataset or table exists, or WRITE_EMPTY met a table with data.",
        "For a job id, an earlier attempt arrived: fetch that job. Otherwise change the name or the write disposition.",
    ),
    reason(
        &["internalError", "INTERNAL_ERROR", "INTERNAL"],
        &["internal error occurred", "internal error encountered"],
        Retry::WithBackoff,
        "Something failed inside BigQuery.",
        IF_IT_LASTS,
    ),
    reason(
        &["invalid", "INVALID_VALUE", "INVALID_ARGUMENT"],
        &["invalid table id", "invalid schema", "error while reading data"],
        Retry::No,
        "Something other than the SQL is wrong: a field, the schema or the data.",
        "Correct what the message names. A load job lists its bad rows under `errors`.",
    ),
    reason(
        &["invalidQuery"],
        &[
            "syntax error unexpected",
            "syntax error expected",
            "syntax error unclosed",
            "syntax error illegal",
            "syntax error missing",
            "unrecognized name",
            "no matching signature",
        ],
        Retry::No,
        "The SQL is wrong, or raised an error of its own.",
        "Correct the query at the position in the message; a dry run checks it for free.",
    ),
    reason(
        &["invalidUser"],
        &[],
        Retry::No,
        "The credentials of a scheduled query are no longer valid.",
        "Update the scheduled query's credentials, or run it as a service account.",
    ),
    reason(
        &["jobBackendError", "jobInternalError"],
        &[],
        Retry::AsNewJob,
        "The job was created, and then failed on Google's side.",
        IF_IT_LASTS,
    ),
    reason(
        &["jobRateLimitExceeded"],
        &["job exceeded rate limits"],
        Retry::AsNewJob,
        "The job was created, and then met a short-term limit.",
        READ_MESSAGE,
    ),
    reason(
        &["notFound", "NOT_FOUND"],
        &[
            "not found table",
            "not found dataset",
            "not found job",
            "not found project",
            "not found uri",
            "not found uris",
            "not found files",
            "not found routine",
            "not found model",
            "was not found in location",
        ],
        Retry::No,
        "The dataset, table or job does not exist, or is in another location than the request.",
        "Check the name, and send the location with the request.",
    ),
    reason(
        &["notImplemented"],
        &[],
        Retry::No,
        "The job uses a feature that BigQuery does not offer here.",
        "Do without the feature, or contact Google's support.",
    ),
    reason(
        &["proxyAuthenticationRequired"],
        &["proxy authentication required"],
        Retry::No,
        "A proxy between the client and Google wants credentials.",
        "Give the client the proxy's credentials. In Java, also clear the `jdk.http.auth.*.disabledSchemes` properties.",
    ),
    reason(
        &["quotaExceeded", "usageQuotaExceeded", "QUOTA_EXCEEDED"],
        &["quota exceeded your", "exceeded quota for", "custom quota exceeded"],
        Retry::Later,
        "A long-term quota is spent. Most refill through the day; query bytes reset at midnight in Los Angeles.",
        READ_MESSAGE,
    ),
    reason(
        &["rateLimitExceeded", "RATE_LIMIT_EXCEEDED"],
        &["exceeded rate limits"],
        Retry::WithBackoff,
        "Too many requests in a few seconds.",
        "Slow down. The message names the limit; `explain` with no argument lists those known.",
    ),
    reason(
        &["RESOURCE_EXHAUSTED", "ResourceExhausted"],
        &[],
        Retry::WithBackoff,
        "A gRPC call met a quota. In the Storage API, that is one on throughput, requests, connections or new streams.",
        READ_MESSAGE,
    ),
    reason(
        &["resourceInUse"],
        &["is still in use"],
        Retry::No,
        "The dataset to delete still holds tables, or the job to delete is running.",
        "Empty the dataset, or wait for the job to end.",
    ),
    reason(
        &["resourcesExceeded"],
        &["resources exceeded"],
        Retry::Unknown,
        "The job needed too much memory or planning, which a retry cannot cure, or found shuffle or a DML queue full, which it can.",
        READ_MESSAGE,
    ),
    reason(
        &["responseTooLarge"],
        &[],
        Retry::No,
        "The result, or one stage of it, is larger than a response may be.",
        "See `explain response_size`.",
    ),
    reason(
        &["stopped", "CANCELLED"],
        &["job execution was cancelled"],
        Retry::AsNewJob,
        "Someone cancelled the job, or it reached the timeout that its sender set.",
        "Find out who or what cancelled it before you run it again.",
    ),
    reason(
        &["tableUnavailable"],
        &[],
        Retry::WithBackoff,
        "The table's data is kept by another Google product, which cannot serve it now.",
        "If it lasts, ask the team that gave you access to the data.",
    ),
    reason(
        &["timeout"],
        &["job timed out"],
        Retry::No,
        "The job ran out of time.",
        "Give it less to do; see `explain execution_time`.",
    ),
    reason(
        &["UNAUTHENTICATED", "authError", "invalid_grant", "invalid_client"],
        &["invalid authentication credentials", "invalid jwt signature", "token has been expired or revoked"],
        Retry::No,
        "The request had no valid token.",
        "Refresh the token, or log in again.",
    ),
];

pub fn all() -> impl Iterator<Item = &'static Reason> {
    SPECIFIC.iter().chain(GENERAL).chain(CONNECTIVITY)
}
