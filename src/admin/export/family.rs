//! Metric families, before they have a format.

use crate::measure::{Buckets, Histogram};

/// Every histogram has a sum, a count and an infinite bucket.
const FIXED_SERIES: usize = 3;

pub type Labels = Vec<(&'static str, String)>;

#[derive(Debug)]
pub enum Values {
    Counters(Vec<(Labels, f64)>),
    Gauges(Vec<(Labels, f64)>),
    Histograms(Vec<(Labels, Histogram)>),
}

#[derive(Debug)]
pub struct Family {
    /// As it is exported, but without a counter's `_total`.
    pub name: String,
    pub help: &'static str,
    pub values: Values,
}

#[derive(Debug)]
pub struct Families {
    pub all: Vec<Family>,
    pub buckets: Buckets,
    pub classic_buckets: bool,
}

impl Families {
    /// A counter if the name ends in `_total`, and else a gauge. A family without series is left out.
    pub fn numbers(
        &mut self,
        name: &str,
        help: &'static str,
        series: impl IntoIterator<Item = (Labels, f64)>,
    ) {
        let series: Vec<(Labels, f64)> = series.into_iter().collect();
        match name.strip_suffix("_total") {
            _ if series.is_empty() => {}
            Some(name) => self.push(name, help, Values::Counters(series)),
            None => self.push(name, help, Values::Gauges(series)),
        }
    }

    /// One series without labels, where the figure is known.
    pub fn number(&mut self, name: &str, help: &'static str, value: impl Into<Option<f64>>) {
        self.numbers(name, help, value.into().map(|value| (Labels::new(), value)));
    }

    pub fn histograms(
        &mut self,
        name: &str,
        help: &'static str,
        series: impl IntoIterator<Item = (Labels, Histogram)>,
    ) {
        let series: Vec<(Labels, Histogram)> = series.into_iter().collect();
        if !series.is_empty() {
            self.push(name, help, Values::Histograms(series));
        }
    }

    fn push(&mut self, name: &str, help: &'static str, values: Values) {
        let prefix = if name.starts_with("process_") { "" } else { "truetail_" };
        self.all.push(Family { name: format!("{prefix}{name}"), help, values });
    }

    pub fn series(&self) -> usize {
        let finite_buckets = if self.classic_buckets { self.buckets.bounds.len() } else { 0 };
        let count = |family: &Family| match &family.values {
            Values::Counters(series) | Values::Gauges(series) => series.len(),
            Values::Histograms(series) => series.len() * (finite_buckets + FIXED_SERIES),
        };
        self.all.iter().map(count).sum()
    }
}

pub fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.into_iter().map(|(name, value)| (name, value.to_owned())).collect()
}
