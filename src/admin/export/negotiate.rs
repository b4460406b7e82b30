//! Picks a format by the `Accept` header, and a compression by `Accept-Encoding`.

use prometheus_client::encoding::prometheus_text;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Text,
    OpenMetrics,
    Protobuf,
}

impl Format {
    /// The one with the highest weight, the first among equals, and text where we have none of them.
    pub fn negotiate(accept: &str) -> Self {
        let known = choices(accept).filter_map(|choice| {
            let format = match choice.name.as_str() {
                "text/plain" | "text/*" | "*/*" => Format::Text,
                "application/openmetrics-text" => Format::OpenMetrics,
                "application/vnd.google.protobuf"
                    if choice.has("proto", "io.prometheus.client.MetricFamily")
                        && choice.has("encoding", "delimited") =>
                {
                    Format::Protobuf
                }
                _ => return None,
            };
            Some((choice.weight, format))
        });
        known.min_by(|a, b| b.0.total_cmp(&a.0)).map_or(Format::Text, |(_, format)| format)
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Format::Text => prometheus_text::CONTENT_TYPE,
            Format::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
            Format::Protobuf => {
                "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; encoding=delimited"
            }
        }
    }
}

pub fn prefers_gzip(accept_encoding: &str) -> bool {
    let weight = |name: &str| choices(accept_encoding).find(|each| each.name == name).map(|each| each.weight);
    weight("gzip").or(weight("x-gzip")).is_some_and(|gzip| gzip >= weight("identity").unwrap_or(0.0))
}

struct Choice<'a> {
    name: String,
    parameters: Vec<(&'a str, &'a str)>,
    weight: f32,
}

impl Choice<'_> {
    fn has(&self, name: &str, value: &str) -> bool {
        self.parameters.iter().any(|each| each.0.eq_ignore_ascii_case(name) && each.1 == value)
    }
}

/// The entries of a weighted list (RFC 9110, 12.4.2), without those that are ruled out.
fn choices(list: &str) -> impl Iterator<Item = Choice<'_>> {
    list.split(',').filter_map(|entry| {
        let mut parts = entry.split(';');
        let name = parts.next()?.trim().to_ascii_lowercase();
        let parameters: Vec<(&str, &str)> = parts
            .filter_map(|part| part.split_once('='))
            .map(|(name, value)| (name.trim(), value.trim().trim_matches('"')))
            .collect();
        let weight = parameters.iter().find(|(name, _)| name.eq_ignore_ascii_case("q"));
        let weight = weight.map_or(Some(1.0), |(_, value)| value.parse().ok())?;
        (weight > 0.0).then_some(Choice { name, parameters, weight })
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PROTOBUF: &str =
        "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited";

    #[test]
    fn gzip_is_used_only_where_it_is_asked_for() {
        assert!(["gzip", "br, GZIP;q=0.5", "identity, gzip"].into_iter().all(prefers_gzip));
        assert!(!["", "br", "gzip;q=0", "identity, gzip;q=0.5"].into_iter().any(prefers_gzip));
    }

    #[test]
    fn weights_decide() {
        for (accept, format) in [
            ("", Format::Text),
            ("*/*", Format::Text),
            ("text/html,application/xml;q=0.9,*/*;q=0.8", Format::Text),
            (
                "application/openmetrics-text;version=1.0.0,text/plain;version=0.0.4;q=0.5,*/*;q=0.1",
                Format::OpenMetrics,
            ),
            ("application/openmetrics-text;q=0.2, text/plain; q=0.5", Format::Text),
            (&format!("text/plain;q=0.3,{PROTOBUF};q=0.6"), Format::Protobuf),
            (&format!("{PROTOBUF},application/openmetrics-text"), Format::Protobuf),
            (&format!("{PROTOBUF};q=0"), Format::Text),
            ("application/vnd.google.protobuf;encoding=text", Format::Text),
        ] {
            assert_eq!(Format::negotiate(accept), format, "{accept}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(500))]

        #[test]
        fn anything_else_is_text(accept in "(text/plain|\\*/\\*|[;,= \"é]|q|nan|inf|-1|0\\.5){0,12}") {
            prop_assert_eq!(Format::negotiate(&accept), Format::Text);
        }
    }
}
