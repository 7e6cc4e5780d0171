//! The command line.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use jiff::Timestamp;

use crate::name::{Location, ProjectId};

const EXAMPLES: &str = "\
Examples:
  bigquery-quota-exporter --demo
  bigquery-quota-exporter check --project acme-etl
  bigquery-quota-exporter report --project acme-etl --location US
  bigquery-quota-exporter --config.file config.yaml --web.listen-address :19348
  bigquery-quota-exporter explain 'too many table update operations'

Exit status: 0 on success, 1 on failure (such as a view that could not be read),
2 on bad usage or configuration, 3 if `report --fail-above` finds a quota above it.";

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
    /// Least severe message to log [default: info for serve, else warn]
    #[arg(long = "log.level", value_name = "LEVEL", global = true, help_heading = LOG, ignore_case = true)]
    pub log_level: Option<LogLevel>,
    /// How to write the log, on standard error
    #[arg(long = "log.format", value_name = "FORMAT", default_value = "text", global = true, help_heading = LOG)]
    pub log_format: LogFormat,
}

#[derive(Subcommand)]
pub enum Command {
    /// Poll in the background and serve /metrics (the default)
    Serve,
    /// Poll once and print the metrics page
    Metrics,
    /// Poll once and print what is closest to its limit
    Report(Report),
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
    /// A location, such as US or europe-west3; repeat it for more [default: those of the project's datasets]
    #[arg(long, value_delimiter = ',', global = true)]
    pub location: Vec<Location>,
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
}

#[derive(Args)]
pub struct Report {
    /// How to print the report
    #[arg(long, default_value = "text")]
    pub format: ReportFormat,
    /// Exit 3 if a quota that has a threshold is above this share of its limit, such as 0.8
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
