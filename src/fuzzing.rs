//! What the targets in `fuzz/` call. It is compiled only by cargo-fuzz.

use std::net::SocketAddr;
use std::path::PathBuf;

use crate::app::App;
use crate::base::time::{MILLISECOND, Nanos, SECOND};
use crate::config::{Config, Sources};
use crate::diagnose::dataset::Dataset;
use crate::proxy::upstream::check_reply;
use crate::proxy::{check_body, check_frames, parse_request_start, parse_traceparent};
use crate::report::{Report, ReportOptions, sources};

/// The first byte says how many bytes come at a time.
fn split_step(input: &[u8]) -> (&[u8], usize) {
    input.split_first().map_or((input, 1), |(step, rest)| (rest, usize::from(*step) + 1))
}

/// Runs a proxy in this process, so that the fuzzer sees its coverage. Gives its traffic address and its admin address.
pub fn start_proxy(settings: PathBuf) -> (SocketAddr, SocketAddr) {
    let config = Config::load(&Sources { file: Some(settings), ..Sources::default() }).unwrap();
    let app = App::bind(config, None).unwrap();
    let addresses = app.addresses();
    std::thread::spawn(|| app.run_embedded().unwrap());
    addresses
}

pub fn http1_reply(input: &[u8]) {
    let (reply, step) = split_step(input);
    check_reply(reply, step);
}

pub fn http2_frames(input: &[u8]) {
    let (frames, step) = split_step(input);
    check_frames(frames, step);
}

pub fn bodies(input: &[u8]) {
    let (body, step) = split_step(input);
    check_body(body, step);
}

pub fn request_headers(value: &[u8]) {
    const WALL: Nanos = 1_800_000_000 * SECOND;
    const OLDEST: Nanos = 60 * SECOND;
    assert!(parse_request_start(value, WALL, OLDEST).is_none_or(|age| age <= OLDEST));
    if let Some(trace) = parse_traceparent(value) {
        assert!(value[3..35].eq_ignore_ascii_case(trace.id.to_string().as_bytes()));
    }
}

pub fn report_source(file: &[u8]) {
    let mut dataset = Dataset::default();
    let options = sources::Options { unit: Some(MILLISECOND), timeout: 60 * SECOND, ..Default::default() };
    if sources::read(&mut dataset, "file", file, &options).is_ok() {
        let options = ReportOptions { by: None, objective: None, calls: 20, expected_interval: Some(SECOND) };
        assert!(Report::of(&dataset, &options).page().text().contains("SUMMARY"));
    }
}
