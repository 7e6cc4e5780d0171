//! `why`: one subject in depth.

use std::process::ExitCode;

use super::setup::Setup;

pub async fn run(_setup: Setup) -> anyhow::Result<ExitCode> {
    anyhow::bail!("not built yet")
}
