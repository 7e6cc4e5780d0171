//! The loop of `serve` on a paused clock, against the demo's simulator: what it bills, how soon it
//! sees things, and how it bears failures. Run it with `--nocapture` to see the figures.

mod bill;
mod drill;
mod failures;
mod pace;
mod rig;
