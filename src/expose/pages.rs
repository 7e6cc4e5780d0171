//! Renders and compresses the pages ahead of each scrape.

use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::{Process, metrics, status};
use crate::quota::Readings;
use crate::schedule::{Ageing, Snapshot};

/// Higher levels take twice as long for a few percent.
const GZIP_LEVEL: u32 = 2;

pub struct Pages {
    pub metrics: Bytes,
    pub metrics_gzip: Bytes,
    pub status: Bytes,
    pub readings: Arc<Readings>,
    /// The length of the start of `metrics`, which only a poll or an expiry changes.
    readings_length: usize,
    ageing: Vec<Ageing>,
}

impl Pages {
    /// `unpolled` is the last rendering if nothing was polled or reloaded since. Unless something
    /// has expired, its readings are kept and only the exporter's own health is written again.
    pub fn render(snapshot: &Snapshot, process: Process, unpolled: Option<&Self>) -> std::io::Result<Self> {
        let ageing = snapshot.ageing();
        let (readings, readings_text) = match unpolled.filter(|pages| pages.ageing == ageing) {
            Some(pages) => {
                let text =
                    str::from_utf8(&pages.metrics[..pages.readings_length]).map_err(std::io::Error::other)?;
                (pages.readings.clone(), text.to_owned())
            }
            None => {
                let readings = snapshot.evaluate();
                tracing::debug!(readings = readings.quotas.len(), "evaluated");
                let text = metrics::readings(&readings, &snapshot.config.policy);
                (Arc::new(readings), text)
            }
        };
        let readings_length = readings_text.len();
        let metrics = Bytes::from(metrics::with_health(readings_text, snapshot, process));
        let mut gzip = GzEncoder::new(Vec::new(), Compression::new(GZIP_LEVEL));
        gzip.write_all(&metrics)?;
        Ok(Self {
            metrics_gzip: gzip.finish()?.into(),
            status: status::render(snapshot, &readings, process).into(),
            readings_length,
            metrics,
            readings,
            ageing,
        })
    }
}
