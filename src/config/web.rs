//! `--web.config.file`: the keys of Prometheus's exporter-toolkit that are supported.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::version::{TLS12, TLS13};
use rustls::{RootCertStore, ServerConfig};
use serde::Deserialize;

use super::yaml;

#[derive(Default)]
pub struct WebConfig {
    pub tls: Option<Arc<ServerConfig>>,
    /// Bcrypt hashes by user. Empty: no password is asked for.
    pub users: BTreeMap<String, String>,
    client_certificates: ClientCertificates,
}

/// From the weakest to the strictest.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum ClientCertificates {
    #[default]
    Ignored,
    VerifiedIfGiven,
    Required,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    tls_server_config: Option<Tls>,
    basic_auth_users: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tls {
    cert_file: PathBuf,
    key_file: PathBuf,
    client_auth_type: Option<String>,
    client_ca_file: Option<PathBuf>,
    min_version: Option<String>,
    max_version: Option<String>,
}

/// A user without a hash must be an error: dropping the only one would switch passwords off.
fn keep_blank_users(key: &str, value: config::Value) -> config::Value {
    match value.kind {
        config::ValueKind::Table(users) if key == "basic_auth_users" => {
            let hashes = users.into_iter().map(|(user, hash)| (user, hash.to_string()));
            hashes.collect::<config::Map<String, String>>().into()
        }
        other => other.into(),
    }
}

impl WebConfig {
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let load = || {
            let sources = config::Config::builder().add_source(yaml::read(path)?);
            let file: File = yaml::parse(sources, keep_blank_users)?;
            for (user, hash) in &file.basic_auth_users {
                let is_bcrypt = hash.parse::<bcrypt::HashParts>().is_ok();
                ensure!(
                    is_bcrypt,
                    "basic_auth_users.{user}: not a bcrypt hash; make one with `htpasswd -nBC 10 {user}`"
                );
            }
            let folder = path.parent().unwrap_or(Path::new(""));
            let mut web = Self { users: file.basic_auth_users, ..Self::default() };
            if let Some(tls) = file.tls_server_config {
                web.client_certificates = tls.client_certificates().context("tls_server_config")?;
                web.tls = Some(Arc::new(tls.build(folder).context("tls_server_config")?));
            }
            Ok(web)
        };
        load().with_context(|| path.display().to_string())
    }

    /// A running exporter never gives up protection, because an emptied or half-written file
    /// cannot be told from one that means it.
    pub fn check_replacement(&self, new: &WebConfig) -> anyhow::Result<()> {
        let protections = [
            ("TLS", self.tls.is_some() && new.tls.is_none()),
            ("client certificates", new.client_certificates < self.client_certificates),
            ("passwords", !self.users.is_empty() && new.users.is_empty()),
        ];
        let lost: Vec<&str> =
            protections.iter().filter(|(_, is_lost)| *is_lost).map(|(name, _)| *name).collect();
        ensure!(
            lost.is_empty(),
            "--web.config.file would now give up {}; restart the exporter to switch protection off",
            lost.join(" and ")
        );
        Ok(())
    }
}

/// The one provider of the process, for its clients too.
#[allow(deprecated, reason = "only for its lack of post-quantum key exchange")]
pub fn crypto() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let found = found.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(!found.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(found)
}

impl Tls {
    fn client_certificates(&self) -> anyhow::Result<ClientCertificates> {
        match (self.client_auth_type.as_deref().unwrap_or_default(), &self.client_ca_file) {
            ("" | "NoClientCert", None) => Ok(ClientCertificates::Ignored),
            ("VerifyClientCertIfGiven", Some(_)) => Ok(ClientCertificates::VerifiedIfGiven),
            ("RequireAndVerifyClientCert", Some(_)) => Ok(ClientCertificates::Required),
            _ => bail!(
                "client_auth_type must be NoClientCert, or RequireAndVerifyClientCert or \
                 VerifyClientCertIfGiven together with client_ca_file"
            ),
        }
    }

    /// Paths are relative to the file that names them.
    fn build(self, folder: &Path) -> anyhow::Result<ServerConfig> {
        let min = self.min_version.as_deref().unwrap_or("TLS12");
        let versions: &[&rustls::SupportedProtocolVersion] =
            match (min, self.max_version.as_deref().unwrap_or("TLS13")) {
                ("TLS12", "TLS12") => &[&TLS12],
                ("TLS12", "TLS13") => &[&TLS12, &TLS13],
                ("TLS13", "TLS13") => &[&TLS13],
                _ => bail!("min_version and max_version must be TLS12 or TLS13, in that order"),
            };
        let verifier = match &self.client_ca_file {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(ca_file) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(
                    certificates(&folder.join(ca_file)).context("client_ca_file")?,
                );
                let mut verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), crypto().into());
                if self.client_certificates()? == ClientCertificates::VerifiedIfGiven {
                    verifier = verifier.allow_unauthenticated();
                }
                verifier.build().context("client_ca_file")?
            }
        };
        let key_path = folder.join(self.key_file);
        // The parser's own error can quote a line of the key.
        let key = PrivateKeyDer::from_pem_file(&key_path).ok();
        let key = key.with_context(|| {
            format!("key_file: cannot read a PEM private key from {}", key_path.display())
        })?;
        ServerConfig::builder_with_provider(crypto().into())
            .with_protocol_versions(versions)?
            .with_client_cert_verifier(verifier)
            .with_single_cert(certificates(&folder.join(self.cert_file)).context("cert_file")?, key)
            .context("cert_file and key_file do not make a usable pair")
    }
}
