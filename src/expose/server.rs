//! The HTTP server: `/metrics`, `/-/healthy`, `/-/ready`, and the pages of [`super::status`].
//!
//! The metrics page is rendered and compressed beforehand, so a scrape only copies bytes.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::{ArcSwap, ArcSwapOption};
use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::access::Passwords;
use super::pages::Pages;
use super::status::Answer;
use crate::config::web::WebConfig;

/// For the TLS handshake, for a request's head, and for an idle connection.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: usize = 16 << 10;
/// Past this the oldest connection is dropped, so that holding many open cannot shut a scrape out.
const MAX_CONNECTIONS: usize = 256;
/// A connection takes no new request after this long, and is cut after as long again.
const CONNECTION_LIFE: Duration = Duration::from_secs(60);

const METRICS_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
const HTML_TYPE: &str = "text/html; charset=utf-8";
const JSON_TYPE: &str = "application/json";
const TEXT_TYPE: &str = "text/plain; charset=utf-8";
const HTML_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'";

pub struct Server {
    pub pages: ArcSwapOption<Pages>,
    pub web: ArcSwap<WebConfig>,
    passwords: Passwords,
}

type Reply = Response<Full<Bytes>>;

impl Server {
    pub fn new(web: WebConfig) -> Arc<Self> {
        Arc::new(Self {
            pages: ArcSwapOption::empty(),
            web: ArcSwap::from_pointee(web),
            passwords: Passwords::new(),
        })
    }

    /// Serves on a thread of its own, so that no poll, however large, can hold a scrape up.
    pub fn start(self: &Arc<Self>, listeners: Vec<std::net::TcpListener>) -> std::io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        for listener in listeners {
            let _entered = runtime.enter();
            listener.set_nonblocking(true)?;
            runtime.spawn(self.clone().accept(TcpListener::from_std(listener)?));
        }
        let thread = std::thread::Builder::new().name("server".into());
        thread.spawn(move || runtime.block_on(std::future::pending::<()>())).map(drop)
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let mut connections: VecDeque<JoinHandle<()>> = VecDeque::new();
        loop {
            match listener.accept().await {
                Ok((stream, _)) => connections.push_back(tokio::spawn(self.clone().connect(stream))),
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            }
            connections.retain(|connection| !connection.is_finished());
            if connections.len() > MAX_CONNECTIONS
                && let Some(oldest) = connections.pop_front()
            {
                oldest.abort();
                // Waiting for its socket to close keeps a flood from using up file descriptors.
                let _ = oldest.await;
            }
        }
    }

    async fn connect(self: Arc<Self>, stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        let tls = self.web.load().tls.clone();
        match tls {
            None => self.converse(stream).await,
            Some(tls) => match timeout(HEADER_TIMEOUT, TlsAcceptor::from(tls).accept(stream)).await {
                Ok(Ok(stream)) => self.converse(stream).await,
                _ => tracing::debug!("a TLS handshake failed"),
            },
        }
    }

    async fn converse(&self, stream: impl AsyncRead + AsyncWrite + Unpin + Send) {
        let service = service_fn(|request| async move { Ok::<_, Infallible>(self.answer(request).await) });
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(HEADER_TIMEOUT)
                .max_buf_size(MAX_HEADER_BYTES)
                .serve_connection(TokioIo::new(stream), service)
        );
        if timeout(CONNECTION_LIFE, connection.as_mut()).await.is_err() {
            connection.as_mut().graceful_shutdown();
            let _ = timeout(CONNECTION_LIFE, connection).await;
        }
    }

    /// No request body is ever read.
    async fn answer(&self, request: Request<Incoming>) -> Reply {
        let (request, _) = request.into_parts();
        if !matches!(request.method, Method::GET | Method::HEAD) {
            return with(
                text(StatusCode::METHOD_NOT_ALLOWED, "Only GET and HEAD.\n"),
                header::ALLOW,
                "GET, HEAD",
            );
        }
        let path = request.uri.path();
        // Probes need no password: they tell nothing.
        let is_probe = matches!(path, "/-/healthy" | "/-/ready");
        let authorization = request.headers.get(header::AUTHORIZATION);
        if !is_probe && !self.passwords.allow(&self.web.load_full().users, authorization).await {
            let refusal = text(StatusCode::UNAUTHORIZED, "Unauthorized.\n");
            return with(refusal, header::WWW_AUTHENTICATE, "Basic realm=\"exporter\"");
        }
        match (path, self.pages.load().as_deref()) {
            ("/-/healthy", _) => text(StatusCode::OK, "Healthy.\n"),
            (_, None) => text(StatusCode::SERVICE_UNAVAILABLE, "Starting.\n"),
            ("/-/ready", _) => text(StatusCode::OK, "Ready.\n"),
            ("/metrics", Some(pages)) => {
                let reply = if accepts_gzip(&request.headers) {
                    with(
                        body(StatusCode::OK, METRICS_TYPE, pages.metrics_gzip.clone()),
                        header::CONTENT_ENCODING,
                        "gzip",
                    )
                } else {
                    body(StatusCode::OK, METRICS_TYPE, pages.metrics.clone())
                };
                with(reply, header::VARY, "Accept-Encoding")
            }
            (_, Some(pages)) => {
                let reply = match pages.site.answer(path, request.uri.query().unwrap_or_default()) {
                    Answer::Html(status, page) => {
                        with(body(status, HTML_TYPE, page), header::CONTENT_SECURITY_POLICY, HTML_POLICY)
                    }
                    Answer::Json(report) => body(StatusCode::OK, JSON_TYPE, report),
                    Answer::Text(status, message) => text(status, message),
                };
                with(reply, header::CACHE_CONTROL, "no-cache")
            }
        }
    }
}

fn with(mut reply: Reply, name: HeaderName, value: &'static str) -> Reply {
    reply.headers_mut().insert(name, HeaderValue::from_static(value));
    reply
}

fn body(status: StatusCode, content_type: &'static str, bytes: impl Into<Bytes>) -> Reply {
    let mut reply = with(Response::new(Full::new(bytes.into())), header::CONTENT_TYPE, content_type);
    *reply.status_mut() = status;
    with(reply, header::X_CONTENT_TYPE_OPTIONS, "nosniff")
}

fn text(status: StatusCode, text: impl Into<Bytes>) -> Reply {
    body(status, TEXT_TYPE, text)
}

fn accepts_gzip(headers: &HeaderMap) -> bool {
    let values = headers.get_all(header::ACCEPT_ENCODING).iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).any(|entry| {
        let (coding, weight) = entry.split_once(';').unwrap_or((entry, ""));
        let is_refused = weight.trim().strip_prefix("q=").is_some_and(|weight| weight.parse() == Ok(0.0));
        coding.trim().eq_ignore_ascii_case("gzip") && !is_refused
    })
}
