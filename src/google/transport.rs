//! One authorized request, with a timeout, a size limit and retries.

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use reqwest::Url;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::auth::Session;
use super::{Failure, Google};

/// Google's pages hold at most 20 MB.
const MAX_REPLY_MIB: usize = 32;
const MAX_PAGES: usize = 200;

pub(super) fn backoff() -> ExponentialBuilder {
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(400)).with_max_times(4).with_jitter()
}

/// Segments and parameters are escaped, so any table name is safe in them.
pub(super) fn url(base: &Url, segments: &[&str], parameters: &[(&str, &str)]) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url.query_pairs_mut().extend_pairs(parameters).append_pair("prettyPrint", "false");
    url
}

impl Google {
    pub(super) async fn attempt<T, F>(&self, send: impl Fn(Arc<Session>) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let session = self.auth.session().await?;
        let reply = tokio::time::timeout(self.request_timeout, send(session.clone())).await;
        let reply = reply.unwrap_or_else(|_| Err(Failure::own(Failure::NETWORK, "no reply in time")));
        if let Err(failure) = &reply {
            tracing::debug!(%failure, "request failed");
            // The BigQuery client hides the status of a reply that it cannot parse.
            if failure.status() == Some(401) || failure.reason == Failure::BAD_RESPONSE {
                self.auth.discard(&session).await;
            }
        }
        reply
    }

    pub(super) async fn call<T, F>(&self, send: impl Fn(Arc<Session>) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        (|| self.attempt(&send)).retry(backoff()).when(Failure::is_transient).await
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, url: &Url) -> Result<T, Failure> {
        self.call(|session| async { parse_json(&read_body(session, url).await?) }).await
    }

    /// Every page of a list call.
    pub(super) async fn list<T: DeserializeOwned>(&self, first: &Url) -> Result<Vec<T>, Failure> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page<T> {
            #[serde(default)]
            next_page_token: String,
            #[serde(flatten)]
            content: T,
        }
        let (mut pages, mut next) = (Vec::new(), first.clone());
        while pages.len() < MAX_PAGES {
            let page: Page<T> = self.get(&next).await?;
            pages.push(page.content);
            if page.next_page_token.is_empty() {
                return Ok(pages);
            }
            next = first.clone();
            next.query_pairs_mut().append_pair("pageToken", &page.next_page_token);
        }
        Err(Failure::own(Failure::TOO_LARGE, format!("a list of over {MAX_PAGES} pages")))
    }
}

pub(super) async fn read_body(session: Arc<Session>, url: &Url) -> Result<Vec<u8>, Failure> {
    let token = session.credentials.access_token().await;
    let token = token.map_err(|_| Failure::own(Failure::NETWORK, "the token lapsed"))?.token;
    let mut reply = session.http.get(url.clone()).bearer_auth(token).send().await?;
    let mut body = Vec::new();
    while let Some(chunk) = reply.chunk().await? {
        if body.len() + chunk.len() > MAX_REPLY_MIB << 20 {
            return Err(Failure::own(Failure::TOO_LARGE, format!("a reply of over {MAX_REPLY_MIB} MiB")));
        }
        body.extend_from_slice(&chunk);
    }
    if !reply.status().is_success() {
        return Err(Failure::from_reply(reply.status().as_u16(), &body));
    }
    Ok(body)
}

pub(super) fn parse_json<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Failure> {
    // Checking the whole text once is far quicker than checking each string.
    let parsed = str::from_utf8(body).ok().and_then(|text| serde_json::from_str(text).ok());
    parsed.ok_or_else(|| Failure::bad_response("the reply is not the API's JSON"))
}

/// A 64-bit integer, which Google's JSON writes as a string.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub(super) struct Int64(pub i64);

impl TryFrom<serde_json::Value> for Int64 {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> Result<Self, Self::Error> {
        let number = value.as_i64().or_else(|| value.as_str()?.parse().ok());
        number.map(Self).ok_or("not an integer")
    }
}
