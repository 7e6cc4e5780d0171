//! What leaves the process: the metrics page, the status page and the server for both.

mod access;
pub mod chart;
pub mod families;
pub mod health;
pub mod metrics;
pub mod pages;
pub mod publisher;
pub mod server;
pub mod status;
pub mod summary;

/// The stylesheet of every HTML page, to be put inline.
pub const STYLE: &str = include_str!("style.css");

/// What the pages say of the process itself.
#[derive(Clone, Default)]
pub struct Process {
    pub is_demo: bool,
    pub reload_succeeded: bool,
    /// When the configuration in force was loaded.
    pub loaded_at: i64,
    /// The address at which people reach the status page, without a slash at its end.
    pub external_url: Option<String>,
}
