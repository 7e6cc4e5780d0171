//! `history`: what happened over some days.

use std::process::ExitCode;

use super::cli::History;
use super::setup::Setup;

pub async fn run(setup: Setup, _options: &History) -> anyhow::Result<ExitCode> {
    anyhow::bail!("not built yet: {:?}", setup.steps.map(|steps| steps.step))
}
