//! What an error from BigQuery means: the quota that its message names, or else its reason.

pub mod classify;
pub mod reasons;
