//! Files that look like samples and are none. Each is refused by name, with what to export instead.

use anyhow::{Result, bail, ensure};

use super::heading::{Heading, names_statistic};
use super::shape::Shape;
use crate::base::text;

/// A tool's output, known by the pieces of text that one of its lines holds.
struct Known {
    signs: &'static [&'static str],
    what: &'static str,
    instead: &'static str,
}

const KNOWN: [Known; 12] = [
    Known { signs: &["RUN\t", "\t3."], what: "Gatling's simulation.log", instead: GATLING_INSTEAD },
    Known {
        signs: &["numberOfRequests"],
        what: "Gatling's table of percentiles",
        instead: "run Gatling through truetail, and give the admin URL",
    },
    Known {
        signs: &["Thread Stats", "Stdev"],
        what: "wrk's or wrk2's summary of percentiles",
        instead: "wrk keeps no samples, so run it through truetail and give the admin URL",
    },
    Known {
        signs: &["Percentile", "TotalCount"],
        what: "HdrHistogram's table of percentiles (.hgrm)",
        instead: "export an interval log (.hlog)",
    },
    Known {
        signs: &["Request Count", "Failure Count"],
        what: "Locust's table of percentiles and running totals",
        instead: "write a CSV row from each `request` event, or run Locust through truetail",
    },
    Known {
        signs: &["# Samples", "Average"],
        what: "JMeter's report of averages and percentiles",
        instead: "give the results file of `jmeter -l`",
    },
    Known {
        signs: &["<testResults"],
        what: "JMeter's XML",
        instead: "run it with -Jjmeter.save.saveservice.output_format=csv",
    },
    Known {
        signs: &["Percentage", " served"],
        what: "ab's table of percentiles",
        instead: "export with `ab -g FILE`, and give --column ttime --unit ms",
    },
    Known {
        signs: &["Response time histogram:"],
        what: "a summary of percentiles from hey or a tool like it",
        instead: "export with `hey -o csv`",
    },
    Known {
        signs: &["Latencies", "mean, 50"],
        what: "vegeta's report of percentiles",
        instead: "export with `vegeta encode`",
    },
    Known {
        signs: &["BytesOut\u{1}", "BytesIn\u{1}"],
        what: "vegeta's binary results",
        instead: "convert them with `vegeta encode`",
    },
    Known {
        signs: &["_req_duration..", "avg="],
        what: "k6's summary of percentiles",
        instead: "export with `k6 run --out json=FILE`",
    },
];
const GATLING_INSTEAD: &str = r#"turn it into CSV with: awk -F'\t' 'BEGIN { print "timestamp,duration_ms,status" } $1 == "REQUEST" { print $(NF-3) "," $(NF-2) - $(NF-3) "," $(NF-1) }'"#;
const SAMPLES_INSTEAD: &str = "export one row for each request, or an HdrHistogram interval log";

pub fn check_start(start: &str) -> Result<()> {
    let is_shown =
        |known: &&Known| start.lines().any(|line| known.signs.iter().all(|sign| line.contains(sign)));
    match KNOWN.iter().find(is_shown) {
        Some(Known { what, instead, .. }) => bail!("it is {what}, which truetail does not read; {instead}"),
        None => Ok(()),
    }
}

/// Gatling's binary log begins with a zero, and then its version behind four bytes of length.
pub fn check_binary(start: &str) -> Result<()> {
    ensure!(
        !matches!(start.as_bytes(), [0, 0, 0, 0, _, b'3'..=b'9', b'.', ..]),
        "it is Gatling's binary simulation.log, which only Gatling reads; run Gatling through truetail, and give the admin URL"
    );
    check_start(start)
}

/// Refuses a log of JSON lines whose keys are not known. A snapshot is one object.
pub fn check_json_lines(start: &str) -> Result<()> {
    let mut objects =
        start.lines().filter_map(|line| serde_json::from_str::<serde_json::Map<_, _>>(line).ok());
    let (Some(first), Some(_)) = (objects.next(), objects.next()) else { return Ok(()) };
    let keys: Vec<&str> = first.keys().map(String::as_str).take(20).collect();
    bail!(
        "it has lines of JSON with the keys {}. truetail needs nginx's names: status and request_time, in seconds, and \
         best also time, request_method and request_uri. Add them to the log, or rename its own with jq",
        text::printable(&keys.join(", "))
    )
}

/// Refuses a table whose rows each stand for many requests. `duration` is the column that would be read.
pub fn check_table(shape: &Shape, duration: Option<usize>) -> Result<()> {
    let Some(header) = &shape.header else { return Ok(()) };
    let column_named =
        |names: &[&str]| header.iter().position(|cell| names.contains(&Heading::of(cell).name.as_str()));
    let statistic = match duration {
        Some(index) => header.get(index).filter(|cell| names_statistic(cell)),
        // A raw table may have one such column, say of the CPU's load, beside durations that need --column.
        None => header.iter().filter(|cell| names_statistic(cell)).nth(1),
    };
    if let Some(heading) = statistic.or(column_named(&["percentile", "quantile"]).map(|index| &header[index]))
    {
        bail!(
            "its column {heading:?} shows that the rows are percentiles or averages, and no requests; {SAMPLES_INSTEAD}"
        );
    }
    if let Some((duration, count)) =
        duration.zip(column_named(&["count", "frequency", "requests", "samples"]))
    {
        let is_histogram = is_rising(&numbers(shape, duration)) && !is_numbering(&numbers(shape, count));
        ensure!(
            !is_histogram,
            "its column {:?} shows that the rows are a histogram's buckets, and no requests; {SAMPLES_INSTEAD}",
            header[count]
        );
    }
    Ok(())
}

fn numbers(shape: &Shape, column: usize) -> Vec<f64> {
    shape.numbers(column).filter_map(|number| number.value(None).ok()).collect()
}

fn is_rising(numbers: &[f64]) -> bool {
    numbers.len() > 2 && numbers.is_sorted_by(|before, after| before < after)
}

/// Whether the numbers only count the rows, or say that each row is one request.
fn is_numbering(numbers: &[f64]) -> bool {
    numbers.iter().all(|number| *number == 1.0) || numbers.windows(2).all(|pair| pair[1] - pair[0] == 1.0)
}
