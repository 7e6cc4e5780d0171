//! Limits that one job or request breaks by itself. A retry cannot help, and no one else is affected.

use super::{BASE, GIB, MIB, REFUSED_CALLS, TIB};
use crate::quota::catalogue::entry::DefaultLimit::Fixed;
use crate::quota::catalogue::entry::{Accuracy, Class, Quota, Raise, Rule, Unit};
use crate::quota::subject::Per;

const IN_STEPS: &str = "Split the query into steps that write temporary tables.";

const JOB: Quota = Quota { class: Class::PerJob, unit: Unit::Bytes, page: "quotas#query_jobs", ..BASE };

pub const QUOTAS: &[Quota] = &[
    Quota {
        id: "query_memory",
        title: "Memory of one query",
        says: &["in the allotted memory", "tensorflow worker out of memory"],
        counts: "What one worker must hold, as for an ORDER BY without LIMIT or a window over all rows.",
        remedy: &[
            "Drop the outer ORDER BY or add a LIMIT, and give window functions a PARTITION BY.",
            IN_STEPS,
        ],
        page: "docs/troubleshoot-queries",
        ..JOB
    },
    Quota {
        id: "udf_memory",
        title: "Memory of a JavaScript UDF",
        says: &["udf out of memory"],
        counts: "What a JavaScript function holds while it handles one row.",
        remedy: &["Pass it smaller values, keep no state between rows, or rewrite it in SQL."],
        page: "quotas#udf_limits",
        ..JOB
    },
    Quota {
        id: "query_complexity",
        title: "Complexity of one query",
        unit: Unit::Count("subqueries"),
        says: &["query is too complex", "too many subqueries"],
        begins: &["out of stack space", "not enough resources for query planning"],
        counts: "The query after every view and WITH clause is expanded at each use.",
        remedy: &[IN_STEPS],
        page: "docs/troubleshoot-queries",
        ..JOB
    },
    Quota {
        id: "query_length",
        title: "Length of one query",
        default: Fixed(MIB),
        begins: &["the query is too large"],
        counts: "The query's text, comments included; 12 MB once views are expanded.",
        remedy: &["Pass long lists as array parameters, or load them into a table."],
        ..JOB
    },
    Quota {
        id: "query_parameters",
        title: "Parameters of one query",
        unit: Unit::Count("parameters"),
        default: Fixed(10_000.0),
        begins: &["too many query parameters"],
        counts: "The named or positional parameters of a query. An array is one parameter.",
        remedy: &["Pass a list as one array parameter, and test it with `IN UNNEST(@list)`."],
        ..JOB
    },
    Quota {
        id: "recursive_cte_iterations",
        title: "Iterations of a recursive CTE",
        unit: Unit::Count("iterations"),
        default: Fixed(500.0),
        begins: &["a recursive cte has reached the maximum number of iterations"],
        counts: "The rounds of one `WITH RECURSIVE` term.",
        remedy: &[
            "Look for a cycle in the data, and give the recursive term a condition that ends it.",
            "For a longer chain, use a `LOOP` in a script.",
        ],
        page: "quotas#recursive-ctes-limits",
        ..JOB
    },
    Quota {
        id: "partitions_view_tables",
        title: "Tables in one PARTITIONS query",
        unit: Unit::Count("tables"),
        default: Fixed(1000.0),
        begins: &["information schema partitions query attempted to read too many tables"],
        counts: "The tables that one query on `INFORMATION_SCHEMA.PARTITIONS` reads.",
        remedy: &["Filter on `table_name`, and ask for the tables in batches."],
        page: "docs/information-schema-partitions",
        ..JOB
    },
    Quota {
        id: "resources_referenced_per_query",
        title: "Resources in one query",
        unit: Unit::Count("resources"),
        default: Fixed(1000.0),
        begins: &["too many tables * for query", "too many tables referenced"],
        counts: "Distinct tables, views and functions, after views are expanded.",
        remedy: &["Replace date-sharded tables with one partitioned table.", IN_STEPS],
        ..JOB
    },
    Quota {
        id: "nested_view_levels",
        title: "Levels of nested views",
        unit: Unit::Count("levels"),
        default: Fixed(16.0),
        begins: &["too many nested views"],
        counts: "Views and stored functions that refer to one another.",
        remedy: &["Look for a cycle, and turn a view in the middle into a table."],
        page: "quotas#view_limits",
        ..JOB
    },
    Quota {
        id: "nested_record_depth",
        title: "Levels of nested records",
        unit: Unit::Count("levels"),
        per: Per::Table,
        default: Fixed(15.0),
        rules: &[Rule::Size(|table| (table.record_depth > 0.0).then_some(table.record_depth))],
        accuracy: Accuracy::Exact,
        begins: &["schema nested too deeply"],
        counts: "RECORD columns inside one another, in each table that has any and was written in the last day.",
        remedy: &["Flatten the deepest levels, or keep them in a JSON column."],
        page: "quotas#table_limits",
        ..JOB
    },
    Quota {
        id: "column_description_length",
        title: "Length of a column's description",
        unit: Unit::Count("characters"),
        default: Fixed(1024.0),
        begins: &["the description for field * is too long"],
        counts: "The description of one column.",
        remedy: &["Shorten it. In dbt, `persist_docs` sends the whole text of the docs block."],
        diagnosis: REFUSED_CALLS,
        page: "quotas#table_limits",
        ..JOB
    },
    Quota {
        id: "description_length",
        title: "Length of a table's description",
        unit: Unit::Count("characters"),
        default: Fixed(16_384.0),
        begins: &["descriptions can be at most # characters"],
        counts: "The description of one table, view or dataset.",
        remedy: &["Shorten it, and link to the rest."],
        diagnosis: REFUSED_CALLS,
        page: "quotas#table_limits",
        ..JOB
    },
    Quota {
        id: "on_demand_cpu_ratio",
        title: "CPU for the bytes scanned",
        unit: Unit::Count("cpu_seconds_per_mib"),
        default: Fixed(256.0),
        begins: &["query exceeded resource limits"],
        counts: "The CPU time of an on-demand query, against the bytes that it bills.",
        remedy: &[
            "Look for a cross join or an inexact join condition.",
            "Run it in a reservation, which has no such limit.",
        ],
        ..JOB
    },
    Quota {
        id: "maximum_bytes_billed",
        title: "The job's own cap on bytes billed",
        raise: Raise::Yes,
        begins: &["query exceeded limit for bytes billed"],
        counts: "The query's estimate, against the `maximum_bytes_billed` that its sender set.",
        remedy: &["Filter on the partition column, or raise the cap to the figure in the message."],
        page: "docs/best-practices-costs",
        ..JOB
    },
    Quota {
        id: "response_size",
        title: "Size of a query result",
        default: Fixed(10.0 * GIB),
        begins: &["response too large"],
        counts: "The compressed result of a query without a destination table.",
        remedy: &["Write the result to a destination table, or use `EXPORT DATA`."],
        ..JOB
    },
    Quota {
        id: "row_size",
        title: "Size of one row",
        default: Fixed(100.0 * MIB),
        begins: &[
            "cannot query rows larger than",
            "row size is larger than",
            "maximum allowed row size exceeded",
            "row larger than the maximum allowed size",
        ],
        counts: "One row in a query or a loaded file. A streamed row may have 10 MB.",
        remedy: &[
            "Bound ARRAY_AGG and STRING_AGG with a LIMIT, or split the value over rows.",
            "Check that a JSON file has one object on each line.",
        ],
        ..JOB
    },
    Quota {
        id: "request_size",
        title: "Size of one request",
        default: Fixed(10.0 * MIB),
        begins: &[
            "request payload size exceeds",
            "request too large",
            "request entity too large",
            "error # request entity too large",
            "appendrows request too large",
            "messagesize is too large",
        ],
        counts: "The body of one API call, such as a streaming insert or a query with its \
            parameters. An AppendRows request of the Storage Write API may have 20 MB.",
        remedy: &["Send fewer rows in each request, or load a file instead."],
        diagnosis: REFUSED_CALLS,
        page: "quotas#streaming_inserts",
        ..JOB
    },
    Quota {
        id: "streaming_rows_per_request",
        title: "Rows in one streaming request",
        unit: Unit::Count("rows"),
        default: Fixed(50_000.0),
        begins: &["too many rows present in the request"],
        counts: "The rows of one `tabledata.insertAll` call.",
        remedy: &["Send about 500 rows in each request, or load a file instead."],
        diagnosis: REFUSED_CALLS,
        page: "quotas#streaming_inserts",
        ..JOB
    },
    Quota {
        id: "load_size",
        title: "Size of one load",
        default: Fixed(15.0 * TIB),
        begins: &["total * data size exceeds max allowed size", "total data size exceeds max allowed size"],
        counts: "All the files of one load job that does not run in a reservation.",
        remedy: &["Split the files over several jobs, or run the load in a reservation."],
        page: "quotas#load_jobs",
        ..JOB
    },
    Quota {
        id: "parquet_load_memory",
        title: "Memory to read a Parquet file",
        says: &[
            "udf out of memory * failed to read * parquet",
            "in the allotted memory * failed to read * parquet",
            "size of the pages loaded for the queried columns",
        ],
        counts: "One row of a Parquet file, and one page of each of its columns. The message can say \
            \"UDF out of memory\" although no function is involved.",
        remedy: &[
            "Keep each row under 50 MB.",
            "With over 100 columns or strong compression, write the file with pages smaller than 1 MiB.",
        ],
        page: "docs/loading-data-cloud-storage-parquet",
        ..JOB
    },
    Quota {
        id: "load_file_size",
        title: "Size of an unsplittable file",
        default: Fixed(4.0 * GIB),
        raise: Raise::No,
        begins: &["input * files are not splittable", "csv files are not splittable"],
        counts: "One compressed CSV or JSON file, or a CSV file loaded with quoted newlines allowed.",
        remedy: &["Split the file, load it uncompressed, or turn `allow_quoted_newlines` off."],
        page: "quotas#load_jobs",
        ..JOB
    },
    Quota {
        id: "load_source_uris",
        title: "Source URIs of one load",
        unit: Unit::Count("uris"),
        default: Fixed(10_000.0),
        begins: &["too many sources provided"],
        counts: "The URIs listed in one job.",
        remedy: &["Use a wildcard, which can match ten million files."],
        page: "quotas#load_jobs",
        ..JOB
    },
    Quota {
        id: "extract_single_file_size",
        title: "Size of an extract to one file",
        default: Fixed(GIB),
        begins: &["table * too large to be exported to a single file"],
        counts: "The table data extracted to a URI without a wildcard.",
        remedy: &["Put a `*` in the destination URI."],
        page: "quotas#export_jobs",
        ..JOB
    },
    Quota {
        id: "read_api_filter_length",
        title: "Length of a Read API filter",
        default: Fixed(MIB),
        begins: &[
            "exceeded maximum allowed length maximum bytes allowed",
            "row restriction exceeded maximum allowed length",
        ],
        counts: "The row restriction of one read session.",
        remedy: &["Filter with a query into a temporary table, and read that."],
        diagnosis: REFUSED_CALLS,
        page: "quotas#storage-limits",
        ..JOB
    },
    Quota {
        id: "read_api_row_size",
        title: "Size of a Read API row",
        default: Fixed(128.0 * MIB),
        begins: &["a single table row is larger than the maximum message size"],
        counts: "One `ReadRows` response, which must hold at least one whole row.",
        remedy: &["Select fewer columns, or split the largest values with a query first."],
        diagnosis: REFUSED_CALLS,
        page: "quotas#storage-limits",
        ..JOB
    },
    Quota {
        id: "read_api_stream_memory",
        title: "Memory of a Read API stream",
        default: Fixed(1.5 * GIB),
        says: &["stream memory usage exceeded"],
        counts: "What one stream needs to read a row, which grows with wide or deeply nested schemas.",
        remedy: &["Select fewer columns with `selected_fields`, or simplify the schema."],
        diagnosis: REFUSED_CALLS,
        page: "quotas#storage-limits",
        ..JOB
    },
];
