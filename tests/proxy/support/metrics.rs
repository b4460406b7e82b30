/// One scrape in the text format.
pub struct Metrics(pub String);

impl Metrics {
    /// The values of the series that match a selector such as `pool_active pool=slow`.
    pub fn values(&self, selector: &str) -> Vec<f64> {
        let mut words = selector.split(' ');
        let name = words.next().unwrap();
        let labels: Vec<_> = words.map(|pair| pair.replacen('=', "=\"", 1) + "\"").collect();
        let matches = |series: &str| {
            let (found, rest) = series.split_once('{').unwrap_or((series, ""));
            found.trim_start_matches("truetail_") == name && labels.iter().all(|label| rest.contains(label))
        };
        let samples =
            self.0.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.rsplit_once(' '));
        samples.filter(|(series, _)| matches(series)).map(|(_, value)| value.parse().unwrap()).collect()
    }

    pub fn sum(&self, selector: &str) -> f64 {
        let values = self.values(selector);
        assert!(!values.is_empty(), "no series {selector}");
        values.iter().sum()
    }

    /// Such as `ok=3 shed=1`.
    pub fn outcomes(&self) -> String {
        let counts = ["ok", "error", "timeout", "shed", "abandoned", "rejected"]
            .map(|outcome| (outcome, self.sum(&format!("request_duration_seconds_count outcome={outcome}"))));
        let used = counts
            .iter()
            .filter(|(_, count)| *count > 0.0)
            .map(|(outcome, count)| format!("{outcome}={count}"));
        used.collect::<Vec<_>>().join(" ")
    }

    pub fn is_at_rest(&self) -> bool {
        ["inflight_requests", "pool_active", "pool_queued"].iter().all(|gauge| self.sum(gauge) == 0.0)
    }
}
