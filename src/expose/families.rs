//! Writes metric families. The `prometheus` crate's vectors can merge series whose labels come
//! from data, so families are built directly.

use prometheus::TextEncoder;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};

/// A metric takes five times the memory of its text, so a large family is never built whole.
const BATCH: usize = 64;

pub type Labels<'a> = Vec<(&'static str, &'a str)>;

pub struct Page {
    pub text: String,
}

impl Page {
    /// A name that ends in `_total` makes a counter. A family without samples is left out.
    pub fn family<'a>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels<'a>, f64)>,
    ) {
        let kind = if name.ends_with("_total") { MetricType::COUNTER } else { MetricType::GAUGE };
        let mut metrics = samples.into_iter().map(|(labels, value)| metric(kind, labels, value)).peekable();
        let start = self.text.len();
        while metrics.peek().is_some() {
            let (mut family, at) = (MetricFamily::default(), self.text.len());
            family.set_name(name.into());
            family.set_field_type(kind);
            family.set_metric(metrics.by_ref().take(BATCH).collect());
            if at == start {
                family.set_help(help.into());
            }
            self.encode(family);
            // The encoder opens every batch with the family's type, which a page may state only once.
            if let Some(end) = self.text[at..].find('\n').filter(|_| at > start) {
                self.text.drain(at..=at + end);
            }
        }
    }

    pub fn single(&mut self, name: &str, help: &str, value: f64) {
        self.family(name, help, [(Labels::new(), value)]);
    }

    pub fn encode(&mut self, family: MetricFamily) {
        // The encoder's only complaint is an empty family.
        let _ = TextEncoder::new().encode_utf8(&[family], &mut self.text);
    }
}

fn metric(kind: MetricType, labels: Labels<'_>, value: f64) -> Metric {
    let pair = |(name, value): (&str, &str)| {
        let mut pair = LabelPair::default();
        pair.set_name(name.into());
        pair.set_value(value.into());
        pair
    };
    let mut metric = Metric::from_label(labels.into_iter().map(pair).collect());
    if kind == MetricType::COUNTER {
        let mut counter = Counter::default();
        counter.set_value(value);
        metric.set_counter(counter);
    } else {
        let mut gauge = Gauge::default();
        gauge.set_value(value);
        metric.set_gauge(gauge);
    }
    metric
}
