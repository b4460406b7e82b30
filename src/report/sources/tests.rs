use proptest::prelude::*;

use super::*;
use crate::base::time::{MILLISECOND, SECOND};
use crate::measure::Percentile;

pub(super) fn read_with(bytes: &[u8], options: &Options) -> Result<Dataset> {
    let mut dataset = Dataset::default();
    read(&mut dataset, "file", bytes, options).map(|()| dataset)
}

fn in_millis() -> Options {
    Options { unit: Some(MILLISECOND), timeout: 60 * SECOND, ..Options::default() }
}

fn assert_holds_the_two_samples(bytes: &[u8], options: &Options) {
    let shown = String::from_utf8_lossy(bytes);
    let times = read_with(bytes, options).unwrap_or_else(|error| panic!("{shown}: {error:#}")).total().served;
    assert_eq!((times.count(), times.mean()), (2, Some(623_500_000)), "{shown}");
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    for text in [
        "time,duration_ms\n0.5,12.5\n1.5,1234.5\n",
        "\u{feff}Time,Duration (MS)\r\n0.5,12.5\r\n\r\n,\r\n1.5,1234.5",
        "time;latency [ms]\r0,5;12,5\r1,5;1.234,5\r",
        "sep=;\nLoad test, run 2\n\nTIME;RESPONSE TIME IN MS;\n0,5;12,5;\n1,5;1 234,5;\n",
        "Results 2026,,\n,,\nurl,t,responseTimeMs\n\"/a,b\",0.5,12.5\n/c,1.5,\"1,234.5\"\n",
        "# made by hand\ntime\tduration\n0.5\t12.5 ms\n# a pause\n1.5\t1.2345s\n",
        "elapsed_s,latency_ms\n0.5,\"12,5\"\nelapsed_s,latency_ms\n1.5,\"1234,5\"\n",
        "latency_ms\n12,5\n1234,5\n",
        "Antwortzeit (ms)\n12,5\n1234,5\n",
        "Users,50\n\ntime,latency_ms,note\n0,12.5,a;1\n# restarted, 2\n1,1234.5,HISTORY;2\n",
        "date,time,connect_ms,duration_ms\n2026-01-01,10:00:00,1,12.5\n2026-01-01,10:00:01,1,1234.5\n",
        "response-time,DNS+dialup,status-code,offset\n0.0125,0,200,0.5\n1.2345,0,200,1.5\n",
        "duration_seconds\n1.25e-2\n1.2345\n",
        "timeStamp,elapsed,responseCode,Latency\n1798200000000,12.5,200,3\n1798200001000,1234.5,200,3\n",
        "metric_name,timestamp,metric_value\nhttp_reqs,1798200000,1\nhttp_req_duration,1798200000,12.5\nhttp_req_duration,1798200001,1234.5\n",
    ] {
        assert_holds_the_two_samples(text.as_bytes(), &Options::default());
        let utf_16 = format!("\u{feff}{}", text.trim_start_matches('\u{feff}'));
        assert_holds_the_two_samples(
            &utf_16.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>(),
            &Options::default(),
        );
    }
    assert_holds_the_two_samples(b"t,latency (\xb5s)\n0,12500\n1,1234500\n", &Options::default());
    for bare in [
        "0.5,12.5\n1.5,1234.5\n",
        "0,5;12,5\n1,5;1234,5\n",
        "My run\n0.5,12.5\n1.5,1234.5\n",
        "0.5  12.5\n1.5 1234.5\n",
        "12.5\n1234.5\n",
        "Run 3\n0 12.5\n1 1234.5\n",
        "n/a,12.5\n1,1234.5\n",
        ",0\n0,12.5\n1,1234.5\n",
    ] {
        assert_holds_the_two_samples(bare.as_bytes(), &in_millis());
    }
}

#[test]
fn what_is_ambiguous_or_wrong_is_named_with_its_line() {
    for (text, words) in [
        ("t,duration\n0,12\n", "line 2: 12 has no unit; give --unit"),
        ("t;duration_ms\n0;1.234\n", "line 2: 1.234 may be 1.234 or 1234; give --decimal"),
        ("t;duration_ms\n0;1,5\n\n\n1;2.5\n", "line 5: 2.5 does not fit"),
        ("t,duration_ms\n0,n/a\n1,5\n", "line 2: \"n/a\" is not a duration"),
        ("t,duration_ms\n0,5\n1,-5", "line 3: a duration cannot be -5"),
        ("t,duration_ms\n0,5\n1,5,5\n", "line 3: it has 3 cells"),
        ("t,duration_ms\n0,5\nTotal,5\n", "line 3: \"Total\" is a row of totals"),
        ("t,duration_ms,note\n0,5,a\n0,5,\"open\n1,5,a\n", "line 3 has a quote that is never closed"),
        ("timestamp,connect_ms,time_ms\n1,2,900\n", "--column"),
        ("timestamp,db_duration_ms,total_ms\n1,2,900\n", "--column"),
        ("Timestamp,Requests/s,99%\n1,50,900\n", "--column"),
        ("latency_ms\ntimeout\n12\n", "line 2: \"timeout\" is not a duration"),
        ("latency_ms bytes\n1 900 200\n", "its header has 2 cells"),
        ("t,duration_ms\n0,5\n,5\n", "line 3: it has no time"),
        ("250,5\n13,7\n90,1\n", "--decimal comma"),
        ("a_ms,b_ms\n1,2\n", "--column; there are a_ms, b_ms"),
        ("1,2,3\n", "3 columns and no header"),
        ("", "it is empty"),
        ("latency\n", "no rows of numbers"),
        ("{\"version\": 2, \"histogram_unit\": \"\"}", "newer truetail"),
    ] {
        let error = format!("{:#}", read_with(text.as_bytes(), &Options::default()).unwrap_err());
        assert!(error.contains(words), "{text}: {error}");
    }
}

#[test]
fn a_failed_sample_is_charged_and_not_served() {
    let total = read_with(
        b"duration,status,success\n5,200,true\n1,503,true\n1,200,false\n1,429,true\n",
        &in_millis(),
    )
    .unwrap()
    .total();
    assert_eq!((total.tally.requests(), total.served.count(), total.honest.count()), (4, 1, 3));
    assert_eq!(total.honest.percentile(Percentile::P50), Some(60 * SECOND));
}

#[test]
fn an_interval_log_is_merged_and_needs_its_unit_and_its_tag() {
    use hdrhistogram::serialization::{V2DeflateSerializer, interval_log};
    let mut log = Vec::new();
    let mut serializer = V2DeflateSerializer::new();
    let mut builder = interval_log::IntervalLogWriterBuilder::new();
    let mut writer = builder
        .with_start_time(std::time::SystemTime::now())
        .begin_log_with(&mut log, &mut serializer)
        .unwrap();
    for (start, tag, millis, count) in [(0, "a", 5, 990), (60, "a", 900, 11), (60, "b", 1, 5)] {
        let mut histogram = hdrhistogram::Histogram::<u64>::new(3).unwrap();
        histogram.record_n(millis, count).unwrap();
        let [start, length] = [start, 60].map(std::time::Duration::from_secs);
        writer.write_histogram(&histogram, start, length, interval_log::Tag::new(tag)).unwrap();
    }
    assert!(format!("{:#}", read_with(&log, &Options::default()).unwrap_err()).contains("--unit"));
    assert!(format!("{:#}", read_with(&log, &in_millis()).unwrap_err()).contains("--column"));
    let dataset = read_with(&log, &Options { column: Some("a".into()), ..in_millis() }).unwrap();
    assert_eq!(dataset.total().honest.percentile(Percentile::P99), Some(900 * MILLISECOND));
    assert_eq!((dataset.total().tally.requests(), dataset.timeline.intervals.len()), (1001, 2));
}

#[test]
fn a_long_file_has_a_bounded_timeline_and_loses_nothing() {
    let text: String = (0..50_000).map(|index| format!("{},{}\n", index * 7, index % 100)).collect();
    let timeline = read_with(text.as_bytes(), &in_millis()).unwrap().timeline;
    assert!(timeline.intervals.len() <= 401);
    assert_eq!(timeline.intervals.values().map(|each| each.served.count()).sum::<u64>(), 50_000);
}

fn report_on(bytes: &[u8]) {
    if let Ok(dataset) = read_with(bytes, &in_millis()) {
        let options = crate::report::ReportOptions {
            by: None,
            objective: None,
            calls: 20,
            expected_interval: Some(SECOND),
        };
        assert!(crate::report::Report::of(&dataset, &options).page().text().contains("SUMMARY"));
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded(400))]

    #[test]
    fn no_table_panics(text in "((time|duration|status|ms|µs|HIST|1e99|[0-9]{1,20}|[-.,;\t \"#é{])|\n){0,30}") {
        report_on(text.as_bytes());
    }

    #[test]
    fn no_damaged_file_panics(which in 0..2usize, at in any::<prop::sample::Index>(), patch in "[0-9]{1,19}|-|e99|[A-Za-z]") {
        let mut text = [include_str!("../../../tests/data/snapshot-v1.json"), include_str!("../../../tests/data/access-v1.log")][which].to_owned();
        let digits: Vec<usize> = text.match_indices(|each: char| each.is_ascii_digit()).map(|(index, _)| index).collect();
        let at = digits[at.index(digits.len())];
        text.replace_range(at..=at, &patch);
        report_on(text.as_bytes());
    }
}
