//! What an error from BigQuery means: the quota that its message names, or else its reason.

pub mod classify;
mod connectivity;
pub mod pasted;
pub mod phrases;
pub mod reasons;
pub mod service;
