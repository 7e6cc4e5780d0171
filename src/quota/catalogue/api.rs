//! Quotas on API calls that are not jobs.

use super::{BACK_OFF, BASE, REFUSED_CALLS};
use crate::quota::catalogue::entry::DefaultLimit::{ByLocation, ByMethod, Fixed};
use crate::quota::catalogue::entry::{
    Accuracy, ApiUsage, Class, Connections, Quota, Raise, Rule, Unit, Where,
};
use crate::quota::subject::Per;
use crate::source::audit_log::{AUDIT_DATA_ACCESS, AUDIT_LOG};
use crate::time::MINUTE;

const LIST_BYTES: &str = "bigquery.googleapis.com/quota/tabledata/list_bytes";
const FEWER_STREAMS: &str =
    "Ask for fewer streams in each session: `max_stream_count`, or `maxParallelism` in Spark.";
const ASK_FOR_MORE: &str = "Ask for more on the project's Quotas page.";
const USE_READ_API: &str = "Read large tables and results through the Storage Read API.";

const CALLS: Quota = Quota {
    unit: Unit::Count("requests_per_second"),
    diagnosis: REFUSED_CALLS,
    page: "quotas#api_request_quotas",
    ..BASE
};

const READ_API: Quota = Quota {
    unit: Unit::Count("requests_per_minute"),
    per: Per::User,
    accuracy: Accuracy::Estimate,
    raise: Raise::Yes,
    page: "quotas#storage-limits",
    ..CALLS
};

pub const QUOTAS: &[Quota] = &[
    Quota {
        id: "api_requests_per_user_per_method",
        title: "API requests per user and method",
        per: Per::Method,
        default: ByMethod {
            usual: 100.0,
            except: &[
                ("JobService.GetJob", 1000.0),
                ("TableDataService.List", 1000.0),
                ("TableService.InsertTable", 10.0),
                ("ProjectService.ListProjects", 10.0),
            ],
        },
        rules: &[Rule::Monitored(ApiUsage::Requests)],
        accuracy: Accuracy::Estimate,
        raise: Raise::Yes,
        says: &["api requests per user per method"],
        logged_in: Some(&AUDIT_LOG),
        counts: "One credential's calls to one method, as the peak minute's mean, from Cloud \
            Monitoring, which can be 30 minutes behind. Shorter spikes cannot be seen, and people who \
            share an OAuth client are added up. `jobs.get` and `tabledata.list` allow 1,000 a second, \
            `tables.insert` and `projects.list` 10, and streaming inserts are exempt.",
        remedy: &[
            BACK_OFF,
            "Cache table metadata and poll jobs less often. In Dataflow, set the create disposition to `CREATE_NEVER`.",
            "Give each workload a service account of its own.",
        ],
        page: "docs/troubleshoot-quotas#ts-maximum-api-request-limit",
        ..CALLS
    },
    Quota {
        id: "tabledata_list_bytes",
        title: "tabledata.list bytes",
        unit: Unit::BytesPerMinute,
        default: ByLocation { multi_region: 7.5e9, region: 3.7e9 },
        published: &[(LIST_BYTES, Where::Anywhere)],
        rules: &[Rule::Monitored(ApiUsage::QuotaRate(LIST_BYTES, MINUTE))],
        accuracy: Accuracy::Estimate,
        raise: Raise::Yes,
        says: &["tabledata list bytes"],
        logged_in: Some(&AUDIT_DATA_ACCESS),
        counts: "Bytes read from a project's tables with `tabledata.list` in the peak minute, from \
            Cloud Monitoring. Fetching query results can count too. The error says \"per second\", but \
            the quota is by the minute. Google gives the limit by location, but its metric may not \
            say in which location the bytes were read.",
        remedy: &[USE_READ_API, BACK_OFF, ASK_FOR_MORE],
        ..CALLS
    },
    Quota {
        id: "tabledata_list_rows",
        title: "tabledata.list rows",
        unit: Unit::Count("rows_per_second"),
        says: &["tabledata list rows"],
        logged_in: Some(&AUDIT_DATA_ACCESS),
        counts: "Rows read with `tabledata.list`.",
        remedy: &[USE_READ_API, BACK_OFF],
        ..CALLS
    },
    Quota {
        id: "tabledata_list_requests",
        title: "tabledata.list requests",
        default: Fixed(1000.0),
        says: &["tabledata list qps", "tabledata list requests"],
        logged_in: Some(&AUDIT_DATA_ACCESS),
        counts: "A project's calls to `tabledata.list`.",
        remedy: &["Ask for larger pages.", USE_READ_API, BACK_OFF],
        ..CALLS
    },
    Quota {
        id: "projects_list_requests",
        title: "projects.list requests",
        per: Per::User,
        default: Fixed(10.0),
        raise: Raise::No,
        says: &["project lists requests", "projects list requests"],
        counts: "One user's calls to `projects.list`, which ODBC drivers and catalogues make on connecting.",
        remedy: &[
            "Name the project in the connection, so that the driver does not list them all.",
            "Stagger report refreshes, and give each tool a service account of its own.",
        ],
        ..CALLS
    },
    Quota {
        id: "read_api_data_plane_requests",
        title: "Read API data plane requests",
        default: Fixed(25_000.0),
        rules: &[Rule::Monitored(ApiUsage::CallsOf(&[".ReadRows"]))],
        says: &["read data plane requests"],
        counts: "One credential's `ReadRows` calls in a project in the peak minute, from Cloud Monitoring, \
            which can be 30 minutes behind.",
        remedy: &[FEWER_STREAMS, BACK_OFF, ASK_FOR_MORE],
        ..READ_API
    },
    Quota {
        id: "read_api_control_plane_requests",
        title: "Read API control plane requests",
        default: Fixed(5000.0),
        rules: &[Rule::Monitored(ApiUsage::CallsOf(&[".CreateReadSession", ".SplitReadStream"]))],
        says: &["read control plane requests"],
        counts: "One credential's `CreateReadSession` and `SplitReadStream` calls in a project in the peak \
            minute, from Cloud Monitoring, which can be 30 minutes behind.",
        remedy: &[
            "Read a table in one session, and fetch small results without the Read API.",
            BACK_OFF,
            ASK_FOR_MORE,
        ],
        ..READ_API
    },
    Quota {
        id: "read_api_connections",
        title: "Read API connections",
        class: Class::Queue,
        unit: Unit::Count("connections"),
        per: Per::Location,
        default: ByLocation { multi_region: 2000.0, region: 400.0 },
        published: &[("bigquerystorage.googleapis.com/read/max_concurrent_connections", Where::Anywhere)],
        rules: &[Rule::Monitored(ApiUsage::Connections(Connections::Read))],
        says: &["concurrent read connections", "concurrent readrows", "readrows * concurrent connections"],
        counts: "A project's open `ReadRows` calls, if Cloud Monitoring has the quota's usage. Google may \
            close some sooner when the region is busy.",
        remedy: &[
            FEWER_STREAMS,
            "Upgrade the client or connector: newer ones wait and resume the stream.",
            ASK_FOR_MORE,
        ],
        ..READ_API
    },
];
