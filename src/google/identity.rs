//! Who the credentials belong to, for the `gcloud` commands that `check` prints.

use std::env;
use std::path::PathBuf;

use serde_json::Value;

use super::transport::read_body;
use super::{Failure, Google};

impl Google {
    /// Fails without a token. `None` if the credentials do not name their owner.
    pub(super) async fn identity(&self) -> Result<Option<String>, Failure> {
        self.auth.session().await?;
        let well_known =
            || Some(env::home_dir()?.join(".config/gcloud/application_default_credentials.json"));
        let path = env::var_os("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from);
        Ok(match path.or_else(well_known).and_then(|path| std::fs::read(path).ok()) {
            Some(file) => named_in(&file),
            None => self.metadata_account().await.ok(),
        })
    }

    async fn metadata_account(&self) -> Result<String, Failure> {
        let host = env::var("GCE_METADATA_HOST").unwrap_or("metadata.google.internal".into());
        let url = format!("http://{host}/computeMetadata/v1/instance/service-accounts/default/email");
        let http = reqwest::Client::builder().no_proxy().timeout(self.request_timeout).build()?;
        let reply = http.get(url).header("Metadata-Flavor", "Google").send().await?;
        Ok(String::from_utf8_lossy(&read_body(reply).await?).into_owned())
    }
}

fn named_in(file: &[u8]) -> Option<String> {
    let file: Value = serde_json::from_slice(file).ok()?;
    let impersonated = file["service_account_impersonation_url"]
        .as_str()
        .and_then(|url| url.rsplit('/').next()?.strip_suffix(":generateAccessToken"));
    let name = impersonated.or(file["client_email"].as_str()).or(file["account"].as_str())?;
    (!name.is_empty()).then(|| name.to_owned())
}
