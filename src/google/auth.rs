//! Application Default Credentials that recover by themselves.
//!
//! The library's credentials stay broken after one permanent error, have no timeout and never
//! re-read their file. So any trouble drops them, and the next call builds new ones.

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use google_cloud_auth::credentials::{
    AccessTokenCredentials, Builder, CacheableResource, CredentialsProvider,
};
use google_cloud_auth::errors::CredentialsError;
use reqwest::header::{AUTHORIZATION, HeaderMap};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::failure::{Failure, causes};
use crate::{PROGRAM, VERSION};

/// Sources that poll together share one failed attempt.
const FAILURE_MEMORY: Duration = Duration::from_secs(1);
const TOKEN_TIMEOUT: Duration = Duration::from_secs(10);

/// Clients bound to one set of credentials and its quota project.
pub(super) struct Session {
    pub http: reqwest::Client,
    /// This client ignores the proxy settings.
    pub direct: reqwest::Client,
    pub credentials: AccessTokenCredentials,
}

enum State {
    Closed,
    Open(Arc<Session>),
    Failed(Failure, Instant),
}

pub(super) struct Auth {
    token_timeout: Duration,
    state: Mutex<State>,
}

struct TokenError {
    summary: String,
    transient: bool,
}

impl Auth {
    pub fn new(request_timeout: Duration) -> Self {
        let token_timeout = request_timeout.min(TOKEN_TIMEOUT);
        Self { token_timeout, state: Mutex::new(State::Closed) }
    }

    /// A session that holds a valid token now.
    pub async fn session(&self) -> Result<Arc<Session>, Failure> {
        let mut state = self.state.lock().await;
        match &*state {
            State::Open(session) if self.headers(&session.credentials).await.is_ok() => {
                return Ok(session.clone());
            }
            State::Failed(failure, at) if at.elapsed() < FAILURE_MEMORY => {
                return Err(failure.clone());
            }
            _ => {}
        }
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(200))
            .with_max_times(2)
            .with_jitter();
        let opened = (|| self.open()).retry(backoff).when(|error| error.transient).await;
        let opened = opened.map_err(|error| Failure::own(Failure::CREDENTIALS, error.summary));
        *state = match &opened {
            Ok(session) => State::Open(session.clone()),
            Err(failure) => State::Failed(failure.clone(), Instant::now()),
        };
        opened
    }

    /// After a 401: the token has expired early, or the key was rotated.
    pub async fn discard(&self, refused: &Arc<Session>) {
        let mut state = self.state.lock().await;
        if matches!(&*state, State::Open(session) if Arc::ptr_eq(session, refused)) {
            *state = State::Closed;
        }
    }

    async fn headers(&self, credentials: &AccessTokenCredentials) -> Result<HeaderMap, TokenError> {
        match timeout(self.token_timeout, credentials.headers(Default::default())).await {
            Ok(Ok(CacheableResource::New { data, .. })) => Ok(data),
            Ok(Ok(CacheableResource::NotModified)) => Ok(HeaderMap::new()),
            Ok(Err(error)) => Err(error.into()),
            Err(_) => Err(TokenError::lasting("the token or metadata server did not answer")),
        }
    }

    async fn open(&self) -> Result<Arc<Session>, TokenError> {
        // The library's messages can quote the file, so only their kind is kept.
        let credentials = Builder::default().build_access_token_credentials().map_err(|error| {
            TokenError::lasting(if error.is_loading() {
                "the credentials file is missing or unreadable"
            } else {
                "the credentials file is not a key or login that Google's library reads"
            })
        })?;
        // What remains beside the token is the quota project, which every request must carry.
        let mut headers = self.headers(&credentials).await?;
        headers.remove(AUTHORIZATION);

        // Google compresses a reply only if the user agent says "gzip".
        let client = || {
            let agent = format!("{PROGRAM}/{VERSION} (gzip)");
            reqwest::Client::builder().user_agent(agent).default_headers(headers.clone())
        };
        let unusable = |_| TokenError::lasting("no HTTP client could be set up; check the CA certificates");
        let http = client().build().map_err(unusable)?;
        let direct = client().no_proxy().tls_built_in_root_certs(false).build().map_err(unusable)?;
        Ok(Arc::new(Session { http, direct, credentials }))
    }
}

impl TokenError {
    fn lasting(summary: &str) -> Self {
        Self { summary: summary.into(), transient: false }
    }
}

impl From<CredentialsError> for TokenError {
    /// A token server's reply can echo secrets, so only known phrases are passed on.
    fn from(error: CredentialsError) -> Self {
        const KNOWN: [(&str, &str); 7] = [
            ("invalid_grant", "the login has expired or was revoked"),
            ("invalid_client", "the OAuth client is not accepted"),
            ("PERMISSION_DENIED", "impersonation is not permitted"),
            ("invalid peer certificate", "the token server's certificate is not trusted"),
            ("No such file", "the subject token file is missing"),
            ("not running in a Google Cloud", "none found, and no metadata server gave a token"),
            ("error sending request", "the token or metadata server cannot be reached"),
        ];
        let text: String = causes(&error).map(ToString::to_string).collect();
        let known = KNOWN.iter().find(|(phrase, _)| text.contains(phrase));
        let summary = known.map_or("no access token could be obtained", |(_, summary)| summary);
        Self { summary: summary.into(), transient: error.is_transient() }
    }
}
