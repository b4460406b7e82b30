//! Each load tester's own ways.

use super::tests::read_with;
use super::*;
use crate::base::time::{MICROSECOND, MILLISECOND, SECOND};
use crate::formats::hdr_encoding;
use crate::measure::{Outcome, Percentile};

const JTL: &str = "timeStamp,elapsed,label,responseCode,responseMessage,threadName,dataType,success,URL\n";

fn read_text(text: &str, column: Option<&str>, unit: Option<u64>) -> Result<Dataset> {
    let options =
        Options { column: column.map(str::to_owned), unit, timeout: 60 * SECOND, ..Options::default() };
    read_with(text.as_bytes(), &options)
}

fn ok_error_rejected(dataset: &Dataset) -> [u64; 3] {
    [Outcome::Ok, Outcome::Error, Outcome::Rejected].map(|outcome| dataset.total().tally.count(outcome))
}

fn says(dataset: &Dataset, words: &str) -> bool {
    dataset.limitations.iter().any(|each| each.contains(words))
}

#[test]
fn jmeters_requests_count_once() {
    let transaction = "1798200000000,900,Buy,200,\"Number of samples in transaction : 2, number of failing samples : 0\",T 1-1,,true,null\n";
    let rows = "\
1798200000000,300,login,200,OK,T 1-1,text,true,http://a/home
1798200000000,100,login-0,302,Found,T 1-1,text,true,http://a/login
1798200000000,50,step,429,Too Many Requests,T 1-2,text,false,http://a/
1798200000100,200,login-1,200,OK,T 1-1,text,true,http://a/home
1798200000100,20,login-1-0,200,OK,T 1-1,bin,true,http://a/logo
1798200000050,60,step-1,200,OK,T 1-2,text,true,http://a/1
1798200000110,70,step-2,Non HTTP response code: java.net.SocketException,reset,T 1-2,text,false,http://a/2
1798200000300,80,pay,200,OK,T 1-1,text,false,http://a/pay
";
    let dataset = read_text(&format!("{JTL}{rows}{transaction}"), None, None).unwrap();
    assert_eq!(ok_error_rejected(&dataset), [2, 2, 1]);
    assert_eq!(dataset.total().served.percentile(Percentile::MAX), Some(300 * MILLISECOND));
    assert!(
        says(&dataset, "1 of JMeter's rows are transactions")
            && says(&dataset, "3 of JMeter's rows are redirects")
    );
    let error = read_text(&format!("{JTL}{transaction}"), None, None).unwrap_err();
    assert!(error.to_string().contains("Generate parent sample"), "{error}");
}

#[test]
fn k6s_status_0_is_grpcs_success_and_https_failure() {
    let points = [("grpc", 0), ("grpc", 0), ("grpc", 5), ("grpc", 14), ("http", 0), ("http", 200)];
    let json = points.map(|(protocol, status)| {
        format!(r#"{{"metric":"{protocol}_req_duration","type":"Point","data":{{"value":5,"tags":{{"status":"{status}"}}}}}}"#)
    });
    let csv = points.map(|(protocol, status)| format!("{protocol}_req_duration,1798200000,5,{status}"));
    for text in [json.join("\n"), format!("metric_name,timestamp,metric_value,status\n{}", csv.join("\n"))] {
        assert_eq!(ok_error_rejected(&read_text(&text, None, None).unwrap()), [4, 2, 0]);
        assert_eq!(ok_error_rejected(&read_text(&text, Some("grpc_req_duration"), None).unwrap()), [3, 1, 0]);
    }
}

#[test]
fn vegetas_results_keep_their_statuses() {
    let results = [(0, "dial tcp: refused"), (200, ""), (503, "503 Service Unavailable"), (429, "429")];
    let csv = results
        .map(|(code, error)| format!("1798200000000000000,{code},5000000,0,2,{error},b2s=,,7,GET,http://a/,"))
        .join("\n");
    let json = results.map(|(code, error)| {
        format!(r#"{{"seq":7,"code":{code},"timestamp":"2026-12-25T12:00:00Z","latency":5000000,"error":"{error}"}}"#)
    });
    for dataset in [
        read_text(&csv, None, None),
        read_text(&csv, Some("3"), Some(1)),
        read_text(&json.join("\n"), None, None),
    ] {
        let dataset = dataset.unwrap();
        assert_eq!(ok_error_rejected(&dataset), [1, 2, 1]);
        assert_eq!(dataset.total().served.mean(), Some(5 * MILLISECOND));
    }
}

#[test]
fn heys_missing_failures_are_stated() {
    let dataset =
        read_text("response-time,DNS+dialup,status-code,offset\n0.0125,0,200,0.5\n", None, None).unwrap();
    assert!(says(&dataset, "hey and oha write no row"));
}

#[test]
fn percentiles_and_totals_are_refused_whatever_column_is_chosen() {
    for (text, column, words) in [
        (
            "  Value  Percentile TotalCount 1/(1-Percentile)\n\n 0.25 0.0 1 1.0\n 4 0.5 500 2.0\n",
            "Value",
            ".hlog",
        ),
        ("Running 1s test\n  Thread Stats   Avg  Stdev  Max\n    Latency  5.0ms 1.0ms 9.0ms\n", "2", "wrk"),
        ("Timestamp,50%,Total Request Count,Total Failure Count\n1798200000,5,100,0\n", "50%", "Locust"),
        ("Label,# Samples,Average,99% Line\nhome,100,5,9\n", "Average", "jmeter -l"),
        ("Percentage served,Time in ms\n0,1.5\n1,1.6\n", "2", "ab -g"),
        ("<?xml version=\"1.0\"?>\n<testResults version=\"1.2\">\n", "1", "output_format=csv"),
        ("time,p99_latency_ms\n0,5\n10,6\n", "2", "percentiles or averages"),
        ("quantile,latency_ms\n0.5,5\n0.99,60\n", "2", "percentiles or averages"),
        ("latency_ms,count\n1,900\n2,90\n50,10\n", "1", "buckets"),
    ] {
        for column in [None, Some(column)] {
            let error = format!("{:#}", read_text(text, column, Some(MILLISECOND)).unwrap_err());
            assert!(error.contains(words), "{text}: {error}");
        }
    }
    for raw in
        ["count,latency_ms\n1,5\n2,6\n3,7\n", "latency_ms,count,cpu %,max_rows\n9,20,1,1\n5,3,1,1\n7,8,1,1\n"]
    {
        assert_eq!(read_text(raw, None, None).unwrap().total().tally.requests(), 3);
    }
}

#[test]
fn the_interval_logs_of_hdrhistogram_go_are_read() {
    let histogram = hdr_encoding::encode(&[5 * MILLISECOND; 3].into_iter().collect()).unwrap();
    for (head, times) in [
        ("#[StartTime: 1798200000 (seconds since epoch), 2026-12-25T12:00:00Z]", "10.000000,1.000000"),
        ("#[Basetime: 1798200000 (seconds since epoch)]", "10.000000,1.000000"),
        ("#[Histogram log format version 1.3]", "1798200010000.000000,1798200011000.000000"),
    ] {
        let dataset =
            read_text(&format!("{head}\n{times},0.005,{histogram}\n"), None, Some(MICROSECOND)).unwrap();
        assert_eq!(dataset.total().served.count(), 3);
        assert_eq!(dataset.timeline.intervals.keys().collect::<Vec<_>>(), [&1_798_200_010], "{head}");
    }
}
