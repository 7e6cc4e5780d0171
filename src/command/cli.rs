//! The command line.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use clap::{Arg, Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use jiff::Timestamp;

use super::when::When;
use crate::name::{Location, ProjectId, Scope};
use crate::quota::policy::selector::Selector;
use crate::time::{self, DAY, MINUTE};

const EXAMPLES: &str = "\
Examples:
  bigquery-quota-exporter --demo
  bigquery-quota-exporter check --project acme-etl
  bigquery-quota-exporter report --project acme-etl --location US
  bigquery-quota-exporter why acme-etl.raw.orders --at 58h
  bigquery-quota-exporter history acme-etl --since 30d
  bigquery-quota-exporter --config.file config.yaml --web.listen-address :19348
  bigquery-quota-exporter explain 'too many table update operations'

Exit status: 0 on success, 1 on failure (such as a view that could not be read),
2 on bad usage or configuration, 3 if `report --fail-above` closes its gate.";

const WATCH: &str = "What to watch";
const WEB: &str = "Serving";
const LOG: &str = "Logging";

/// Shows BigQuery's quotas as usage against their limits, for Prometheus or for you.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub watch: Watch,
    #[command(flatten)]
    pub web: Web,
    /// Least severe message to log [default: info for serve, warn for metrics, else error]
    #[arg(long = "log.level", value_name = "LEVEL", global = true, help_heading = LOG, ignore_case = true)]
    pub log_level: Option<LogLevel>,
    /// How to write the log, on standard error
    #[arg(long = "log.format", value_name = "FORMAT", default_value = "text", global = true, help_heading = LOG)]
    pub log_format: LogFormat,
}

impl Cli {
    /// Any flag is accepted before or after any command, but a command's help shows only those that it uses.
    pub fn command_line() -> clap::Command {
        let mut all = Self::command();
        all.build();
        all.mut_subcommands(|command| {
            let unused: &[&str] = match command.get_name() {
                "serve" => &[],
                "explain" | "completions" => &[WATCH, WEB, LOG],
                _ => &[WEB],
            };
            let is_unused =
                |flag: &Arg| flag.get_help_heading().is_some_and(|heading| unused.contains(&heading));
            command.mut_args(|flag| if is_unused(&flag) { flag.hide(true) } else { flag })
        })
    }

    pub fn from_arguments() -> Self {
        Self::from_arg_matches(&Self::command_line().get_matches()).unwrap_or_else(|error| error.exit())
    }
}

impl Command {
    pub fn pattern(&self) -> Option<&Selector> {
        match self {
            Self::Report(Report { pattern, .. }) | Self::History(History { pattern, .. }) => pattern.as_ref(),
            Self::Why { pattern, .. } => Some(pattern),
            Self::Serve
            | Self::Metrics(_)
            | Self::Check
            | Self::Explain { .. }
            | Self::Completions { .. } => None,
        }
    }

    /// The flag that gives the last moment to be read, and its value.
    pub fn end(&self) -> Option<(&'static str, When)> {
        match self {
            Self::Metrics(as_of) | Self::Report(Report { as_of, .. }) | Self::Why { as_of, .. } => {
                Some(("--at", as_of.at?))
            }
            Self::History(history) => Some(("--until", history.until.unwrap_or(When::Ago(0)))),
            Self::Serve | Self::Check | Self::Explain { .. } | Self::Completions { .. } => None,
        }
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Poll in the background and serve /metrics (the default)
    Serve,
    /// Poll once and print the metrics page
    Metrics(AsOf),
    /// Poll once and print what is refused or closest to its limit
    Report(Report),
    /// Show one table or project in depth: its quotas, its day, who writes to it, and what to do
    Why {
        /// project, project.dataset or project.dataset.table, with * anywhere
        pattern: Selector,
        #[command(flatten)]
        as_of: AsOf,
    },
    /// Replay past days: incidents, how far to trust the estimates, what runs out next, and uptime
    History(History),
    /// Validate configuration, credentials, permissions and SQL, billing nothing
    Check,
    /// Explain a quota, an error reason or a pasted error message, offline
    Explain {
        /// What to explain. Read from standard input if that is a pipe; else the quotas are listed
        #[arg(allow_hyphen_values = true)]
        text: Vec<String>,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args, Clone)]
#[command(next_help_heading = WATCH)]
pub struct Watch {
    /// A project to watch; repeat it for more
    #[arg(long, value_name = "ID", value_delimiter = ',', global = true)]
    pub project: Vec<ProjectId>,
    /// A location, such as US or europe-west3; repeat it for more [default: those with datasets or jobs]
    #[arg(long, value_delimiter = ',', global = true)]
    pub location: Vec<Location>,
    /// Watch the project, or the whole folder or organization that it is in [default: project]
    #[arg(long, global = true, ignore_case = true)]
    pub scope: Option<Scope>,
    /// The project that runs and pays for the queries [default: the watched one]
    #[arg(long, value_name = "ID", global = true)]
    pub billing_project: Option<ProjectId>,
    /// A YAML configuration file
    #[arg(long = "config.file", value_name = "FILE", global = true)]
    pub config_file: Option<PathBuf>,
    /// Validate the configuration offline, and exit
    #[arg(long = "config.check", global = true)]
    pub config_check: bool,
    /// Watch a synthetic organization, with no account and no network
    #[arg(long, global = true)]
    pub demo: bool,
    /// When the demo's story is at its height [default: now]
    #[arg(long = "demo.start", hide = true, global = true)]
    pub demo_start: Option<Timestamp>,
    /// Stops the demo's clock at this time
    #[arg(long = "demo.at", hide = true, global = true)]
    pub demo_at: Option<Timestamp>,
}

#[derive(Args, Clone)]
#[command(next_help_heading = WEB)]
pub struct Web {
    /// Where to listen; `:19348` means every interface. Repeat it for more
    #[arg(long = "web.listen-address", value_name = "ADDRESS", default_value = "127.0.0.1:19348",
        env = "BIGQUERY_QUOTA_EXPORTER_LISTEN_ADDRESS",
        hide_env = true, value_parser = listen_address, global = true)]
    pub listen_address: Vec<ListenAddress>,
    /// A YAML file for TLS and basic authentication
    #[arg(long = "web.config.file", value_name = "FILE", global = true)]
    pub web_config_file: Option<PathBuf>,
    /// The address at which people reach the status page. Alerts then link to it
    #[arg(long = "web.external-url", value_name = "URL", value_parser = external_url, global = true)]
    pub external_url: Option<String>,
}

#[derive(Args)]
pub struct AsOf {
    /// As of this time, such as "2027-01-02 14:30" (UTC) or 58h (ago) [default: now]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    pub at: Option<When>,
}

#[derive(Args)]
pub struct History {
    /// Only this project, project.dataset or project.dataset.table, with * anywhere
    pub pattern: Option<Selector>,
    /// Where to start, such as 2027-01-02 (UTC) or 30d (ago)
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    pub since: When,
    /// Where to end [default: now]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    pub until: Option<When>,
    /// The time between two evaluations, in whole minutes
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = step)]
    pub step: i64,
    /// How to print it. Prometheus can import openmetrics
    #[arg(long, default_value = "text", ignore_case = true)]
    pub format: HistoryFormat,
    /// Leave out every name of a project, table or principal, so that the output can be shared
    #[arg(long)]
    pub anonymous: bool,
    /// Write to this file instead of standard output
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum HistoryFormat {
    Text,
    Json,
    Html,
    Openmetrics,
}

#[derive(Args)]
pub struct Report {
    /// Only this project, project.dataset or project.dataset.table, with * anywhere
    pub pattern: Option<Selector>,
    #[command(flatten)]
    pub as_of: AsOf,
    /// How to print the report
    #[arg(long, default_value = "text", ignore_case = true)]
    pub format: ReportFormat,
    /// Exit 3 if a quota is above this share of its limit, such as 0.8, or is refusing work
    #[arg(long, value_name = "RATIO", value_parser = ratio)]
    pub fail_above: Option<f64>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ReportFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    #[value(alias = "trace")]
    Debug,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    #[value(alias = "logfmt")]
    Text,
    Json,
}

/// The first of these that can be bound is used.
#[derive(Clone)]
pub struct ListenAddress(pub Vec<SocketAddr>);

fn listen_address(text: &str) -> Result<ListenAddress, String> {
    let addresses = match text.strip_prefix(':').map(str::parse::<u16>) {
        Some(Ok(port)) => vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()],
        _ => text.to_socket_addrs().map_err(|error| format!("{error}; give HOST:PORT or :PORT"))?.collect(),
    };
    Ok(ListenAddress(addresses))
}

fn ratio(text: &str) -> Result<f64, String> {
    text.parse().map(|crate::config::value::Ratio(ratio)| ratio)
}

fn step(text: &str) -> Result<i64, String> {
    let seconds = humantime::parse_duration(text).map(time::seconds).ok();
    let whole_minutes = seconds.filter(|seconds| (MINUTE..=DAY).contains(seconds) && seconds % MINUTE == 0);
    whole_minutes.ok_or("give whole minutes from 1m to 24h".into())
}

fn external_url(text: &str) -> Result<String, String> {
    let advice = "give an http or https address with a host and at most a path";
    let url = reqwest::Url::parse(text).map_err(|_| advice)?;
    // The address is published in a label, and paths are added to it.
    let is_plain =
        url.username().is_empty() && url.password().is_none() && url.query().or(url.fragment()).is_none();
    match url.scheme() {
        "http" | "https" if is_plain => Ok(url.as_str().trim_end_matches('/').into()),
        _ => Err(advice.into()),
    }
}
