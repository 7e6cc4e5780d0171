//! Shows BigQuery's quotas as usage against their limits.
//!
//! Data moves one way: [`google`] → [`source`] → [`quota`] → [`expose`]. [`schedule`] decides
//! when a source is read, and [`command`] wires the stages up.

pub mod command;
pub mod config;
pub mod demo;
pub mod expose;
pub mod google;
pub mod human;
pub mod job;
pub mod name;
pub mod quota;
pub mod schedule;
pub mod source;
pub mod time;

pub const PROGRAM: &str = env!("CARGO_PKG_NAME");
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
