//! A yardstick: serves a saved page from the prometheus crate's registry, gathered, encoded and
//! compressed on every scrape, as an ordinary exporter would. Usage: registry PAGE ADDRESS

use std::collections::HashMap;
use std::io::Write;

use anyhow::Context;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use prometheus::{GaugeVec, Opts, Registry, TextEncoder};
use regex::Regex;

type Sample<'a> = (HashMap<&'a str, &'a str>, f64);

fn load(page: &str) -> anyhow::Result<Registry> {
    let label = Regex::new(r#"(\w+)="([^"]*)""#)?;
    let mut families: HashMap<&str, Vec<Sample<'_>>> = HashMap::new();
    for line in page.lines().filter(|line| !line.starts_with('#')) {
        let (series, value) = line.rsplit_once(' ').context("a sample has no value")?;
        let (name, labels) = series.split_once('{').unwrap_or((series, ""));
        let labels = label.captures_iter(labels).map(|pair| pair.extract::<2>().1.into()).collect();
        families.entry(name).or_default().push((labels, value.parse()?));
    }
    let registry = Registry::new();
    for (name, samples) in families {
        let mut keys: Vec<&str> = samples.iter().flat_map(|(labels, _)| labels.keys().copied()).collect();
        keys.sort_unstable();
        keys.dedup();
        let gauges = GaugeVec::new(Opts::new(name, name), &keys)?;
        for (labels, value) in samples {
            let values: Vec<&str> =
                keys.iter().map(|key| labels.get(key).copied().unwrap_or_default()).collect();
            gauges.with_label_values(&values).set(value);
        }
        registry.register(Box::new(gauges))?;
    }
    Ok(registry)
}

fn scrape(registry: &Registry) -> anyhow::Result<hyper::Response<Full<Bytes>>> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::new(2));
    gzip.write_all(TextEncoder::new().encode_to_string(&registry.gather())?.as_bytes())?;
    Ok(hyper::Response::builder().header("content-encoding", "gzip").body(gzip.finish()?.into())?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    let registry = load(&std::fs::read_to_string(&arguments[1])?)?;
    let listener = tokio::net::TcpListener::bind(&arguments[2]).await?;
    loop {
        let (stream, registry) = (listener.accept().await?.0, registry.clone());
        let service = service_fn(move |_| std::future::ready(scrape(&registry)));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}
