//! Errors that a client library or the console raises when it has no answer from BigQuery.

use super::reasons::{Reason, Retry, reason};

/// A stack trace often holds several, so the most telling come first.
pub static CONNECTIVITY: &[Reason] = &[
    reason(
        &["proxyConnection", "ProxyConnectionError", "ProxyError"],
        &["error connecting to http proxy", "cannot connect to proxy", "unable to connect to proxy"],
        Retry::WithBackoff,
        "The client could not reach its proxy, so the request never got to Google.",
        "Check that the proxy is up and that HTTPS_PROXY names it. Then retry, with a longer timeout.",
    ),
    reason(
        &["SSLEOFError"],
        &["eof occurred in violation of protocol"],
        Retry::IfSmaller,
        "The connection closed while Python was sending. Google says that this stands for HTTP 413: \
         the request was too large.",
        "Send fewer rows in each request; see `explain request_size`. If the request was small, the \
         network is at fault and a retry is safe.",
    ),
    reason(
        &["brokenPipe", "BrokenPipeError"],
        &["broken pipe"],
        Retry::WithBackoff,
        "The connection closed while the client was still sending.",
        "Retry on a new connection. If the same request always fails, it may be too large; see \
         `explain request_size`.",
    ),
    reason(
        &["handshakeTerminated"],
        &[
            "remote host terminated the handshake",
            "remote host closed connection during handshake",
            "tls handshake timeout",
        ],
        Retry::WithBackoff,
        "The connection ended before TLS was set up, so nothing was sent.",
        "Retry, with a longer timeout. If it always fails, look at the proxy or firewall on the way.",
    ),
    reason(
        &["connectionReset", "ConnectionResetError", "RemoteDisconnected", "ECONNRESET"],
        &[
            "connection reset",
            "connection has been shutdown",
            "connection aborted",
            "remote end closed connection",
            "unexpected eof or # bytes from the transport stream",
            "socket hang up",
        ],
        Retry::WithBackoff,
        "The connection closed before the answer came. The request may have been carried out.",
        "Set a longer timeout, and retry with the same job id, so that the job cannot run twice.",
    ),
    reason(
        &["connectionTimeout", "ConnectTimeoutError", "ETIMEDOUT"],
        &["connection timed out", "connect timed out", "failed to establish a new connection"],
        Retry::WithBackoff,
        "The client could not open a connection to Google.",
        "Set a longer timeout, and retry. If it always fails, check DNS, the firewall and the proxy.",
    ),
    reason(
        &["readTimeout", "ReadTimeoutError", "SocketTimeoutException", "TaskCanceledException"],
        &["read timed out", "operation timed out", "a task was canceled", "i o timeout"],
        Retry::WithBackoff,
        "The client stopped waiting for an answer. The request may have been carried out.",
        "Set a longer timeout in the client, and retry with the same job id, so that the job cannot \
         run twice.",
    ),
    reason(
        &["consoleError"],
        &["unknown error response from the server"],
        Retry::WithBackoff,
        "The Google Cloud console got an answer that it could not read.",
        "Try again in a private window. If that works, a browser extension such as an ad blocker is \
         the likely cause.",
    ),
];
