//! The files in tests/data/logs were written by nginx 1.22, HAProxy 2.6, Caddy 2.6, Traefik 3.7 and Apache 2.4, each for the
//! same nine requests and some junk. nginx also wrote ingress-nginx's format. The other lines follow their makers' manuals.

use proptest::prelude::*;

use crate::base::time::SECOND;
use crate::diagnose::dataset::Dataset;
use crate::diagnose::verdict::State;
use crate::measure::Outcome;
use crate::report::sources::tests::read_with;
use crate::report::sources::{Options, read_mix};

const NGINX: &str = r#"log_format timed '$remote_addr [$time_local] "$request" $status '
    '$upstream_response_time $request_time "$http_user_agent"';"#;
const APACHE: &str = r#"LogFormat "%h %l %u %t \"%r\" %>s %b \"%{Referer}i\" \"%{User-Agent}i\" %D" timed"#;
const FILES: [(&str, Option<&str>); 8] = [
    ("haproxy", None),
    ("ingress", None),
    ("nginx-json", None),
    ("caddy", None),
    ("traefik", None),
    ("traefik-json", None),
    ("nginx", Some(NGINX)),
    ("apache", Some(APACHE)),
];
/// 2026-12-31 09:44:54 UTC.
const WRITTEN_AT: i64 = 1_798_710_294;

fn file(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/data/logs/{name}.log", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn read(text: &str, pattern: Option<&str>) -> anyhow::Result<Dataset> {
    let options = Options { timeout: 60 * SECOND, pattern: pattern.map(str::to_owned), ..Options::default() };
    read_with(text.as_bytes(), &options)
}

fn refusal(text: &str, pattern: Option<&str>) -> String {
    format!("{:#}", read(text, pattern).unwrap_err())
}

/// The requests that were served, failed, were left and were rejected.
fn outcomes(dataset: &Dataset) -> [u64; 4] {
    let tally = dataset.total().tally;
    [
        tally.count(Outcome::Ok),
        tally.count_any(&[Outcome::Error, Outcome::Timeout]),
        tally.count(Outcome::Abandoned),
        tally.count(Outcome::Rejected),
    ]
}

#[test]
fn each_programs_log_gives_the_same_requests_behind_any_prefix() {
    let wrappers: [fn(&str) -> String; 7] = [
        |line| line.to_owned(),
        |line| format!("Dec  3 09:44:54 web-1 proxy[812]: {line}"),
        |line| format!("<134>1 2026-12-31T09:44:54+00:00 web-1 proxy 812 - - {line}"),
        |line| format!("2026-12-31T09:44:54.123456789Z stdout F {line}"),
        |line| format!("proxy-1  | {line}"),
        |line| format!("[pod/proxy-7d9/proxy] {line}"),
        |line| serde_json::json!({ "log": format!("{line}\n"), "stream": "stdout" }).to_string(),
    ];
    for (name, pattern) in FILES {
        // Only HAProxy logs that a reply was cut, and Apache does not log that a caller left.
        let expected = match name {
            "haproxy" => [3, 4, 1, 1],
            "apache" => [5, 3, 0, 1],
            _ => [4, 3, 1, 1],
        };
        for wrap in wrappers {
            let text: String = file(name)
                .lines()
                .map(|line| {
                    wrap(line.split_once("]: ").filter(|_| name == "haproxy").map_or(line, |(_, own)| own))
                        + "\n"
                })
                .collect();
            let dataset = read(&text, pattern).unwrap_or_else(|error| panic!("{name}: {error:#}\n{text}"));
            assert_eq!(outcomes(&dataset), expected, "{name}\n{text}");
            let slow = dataset
                .slowest
                .slowest_first()
                .into_iter()
                .find(|each| (0.7..0.72).contains(&each.duration))
                .unwrap();
            assert_eq!(slow.name.endpoint().unwrap(), "GET /users/{id}", "{name}");
            assert!((slow.time as i64 - WRITTEN_AT).abs() <= 1, "{name}: {}", slow.time);
            assert_eq!(dataset.callers[0].caller, "127.0.0.1", "{name}");
        }
    }
}

#[test]
fn a_start_stamp_and_an_end_stamp_give_the_same_end() {
    let alb = |times: &str, status: &str| {
        format!(
            r#"h2 2026-12-31T09:45:24.000000Z app/shop/1 192.0.2.1:2817 10.0.0.1:80 {times} {status} - 34 366 "GET https://shop.example:443/a?b HTTP/2.0" "curl/8" TLS_AES TLSv1.3 arn "Root=1-2" "shop.example" "arn" 0 2026-12-31T09:44:54.000000Z "forward" "-""#
        )
    };
    let envoy = |middle: &str| {
        format!(
            r#"[2026-12-31T09:44:54.000Z] "GET /a?b HTTP/1.1" {middle} 0 95 30000 - "192.0.2.1" "curl/8" "id" "shop" "10.0.0.1:80""#
        )
    };
    let cases = [
        (alb("0.001 29.998 0.001", "200"), Outcome::Ok),
        (alb("0.001 -1 -1", "504"), Outcome::Error),
        (alb("0.001 -1 -1", "460"), Outcome::Abandoned),
        (envoy("200 -"), Outcome::Ok),
        (envoy("200 UH"), Outcome::Error),
        (envoy("0 DC"), Outcome::Abandoned),
        (envoy("200 UC"), Outcome::Error),
        (envoy(r#"504 UT,URX response_timeout - "-""#), Outcome::Timeout),
        (r#"{"start_time":"2026-12-31T09:44:54.000Z","method":"GET","path":"/a","response_code":503,"response_flags":"UO","duration":30000,"request_id":null}"#.to_owned(), Outcome::Error),
        (r#"2001:db8::1:5000 [31/Dec/2026:09:44:54.000] in~ shop/<NOSRV> 0/30000/-1/-1/30000 503 0 - - sQ-- 1/1/0/0/0 0/9 "GET https://shop.example/a?cut-by-syslog"#.to_owned(), Outcome::Error),
        ("2026/12/31 09:45:24.000\tINFO\thttp.log.access\thandled request\t".to_owned() + r#"{"request": {"method": "GET", "uri": "/a"}, "duration": "30s", "status": 200}"#, Outcome::Ok),
        (r#"{"time":"2026-12-31T10:45:24+01:00","request_method":"GET","request_uri":"/a","status":"200","upstream_response_time":"10.0, 15.0 : 5.0"}"#.to_owned(), Outcome::Ok),
    ];
    for (line, outcome) in cases {
        let dataset = read(&line, None).unwrap_or_else(|error| panic!("{line}: {error:#}"));
        let request = dataset.slowest.slowest_first()[0];
        assert_eq!(
            (
                request.time as i64,
                request.duration,
                request.outcome.as_str(),
                request.name.template.as_deref()
            ),
            (WRITTEN_AT + 30, 30.0, outcome.label(), Some("/a")),
            "{line}"
        );
    }
}

#[test]
fn what_cannot_be_read_is_refused_with_what_to_do() {
    let without_durations = file("apache");
    assert!(refusal(&without_durations, None).contains("Add $request_time"));
    assert!(refusal(&without_durations, Some(r#"%h %l %u %t "%r" %>s %b"#)).contains("%D"));
    assert!(refusal(&file("nginx"), Some("$remote_addr $request_time")).contains("no $status"));
    assert!(refusal(&file("nginx"), Some(APACHE)).contains("10 of its 10 lines"));
    assert!(refusal(&(file("haproxy").repeat(2) + &file("nginx")), None).contains("the first at line 21"));
    assert!(refusal("{\"at\":1,\"took\":2}\n{\"at\":2,\"took\":2}\n", None).contains("the keys at, took"));
    assert!(
        refusal("RUN\tshop.Load\tload\t1798710294000\t \t3.9.5\nREQUEST\t\thome\t1\t2\tOK\t \n", None)
            .contains("awk")
    );
    assert!(refusal("\0\0\0\0\u{6}3.13.1\0", None).contains("Gatling's binary"));

    let noted = read(&(file("haproxy") + "Proxy shop started.\n"), None).unwrap().limitations;
    assert!(noted.iter().any(|note| note.contains("1 line of another kind")), "{noted:?}");
}

#[test]
fn fields_without_quotes_keep_their_spaces_and_the_proxys_own_failures_count() {
    let pattern = "$time_local $http_x_forwarded_for $request $uri $status $upstream_response_time";
    let line = |ending: &str| {
        format!("31/Dec/2026:09:44:54 +0000 192.0.2.1, ::1 GET /a?b HTTP/1.1 /index.php {ending}\n")
    };
    let text = line("200 0.020") + &line("503 -");
    let dataset = read(&text, Some(pattern)).unwrap();
    assert_eq!((outcomes(&dataset), dataset.callers[0].caller.as_str()), ([1, 1, 0, 0], "192.0.2.1"));
    assert_eq!(read_mix(text.as_bytes(), Some(pattern), None).unwrap().requests[0].1, "/a?b");
    assert!(
        read(&"{\"ts\":1798710294,\"method\":\"GET\",\"status\":200,\"duration\":20}\n".repeat(2), None)
            .is_err()
    );
}

#[test]
fn a_unit_is_not_guessed_where_it_could_be_another() {
    let caddy = |duration| {
        format!(
            r#"{{"ts":{WRITTEN_AT},"request":{{"method":"GET","uri":"/"}},"duration":{duration},"status":502}}"#
        )
    };
    let millis = [caddy(20), caddy(2500)].join("\n");
    assert!(refusal(&millis, None).contains("--unit"));
    let dataset =
        read_with(millis.as_bytes(), &Options { unit: Some(SECOND / 1000), ..Options::default() }).unwrap();
    let slowest = dataset.slowest.slowest_first()[0];
    assert_eq!((slowest.duration, slowest.has_failed()), (2.5, true));
    assert_eq!(read(&caddy(2_500_000), None).unwrap().slowest.slowest_first()[0].duration, 0.0025);

    let application = "{\"method\":\"GET\",\"path\":\"/a\",\"response_code\":200,\"duration\":2.5}\n";
    assert!(refusal(&application.repeat(2), None).contains("the keys"));
}

#[test]
fn statuses_that_were_not_read_make_no_pass() {
    let state = |line: fn(u32) -> String| {
        let options =
            Options { column: Some("4".to_owned()), unit: Some(1), timeout: SECOND, ..Options::default() };
        let dataset = read_with((0..50).map(line).collect::<String>().as_bytes(), &options).unwrap();
        let total = dataset.total();
        dataset.verdict(&total, &dataset.targets(&total, None)).state
    };
    assert_eq!(state(|second| format!("{second} /a {} 5\n", [200, 503][second as usize % 2])), State::Unwell);
    assert_eq!(state(|second| format!("{second} /a status=503 5\n")), State::Unknown);
    assert_eq!(state(|second| format!("{second} /a 200 5\n")), State::Well);
}

#[test]
fn a_mix_takes_only_safe_methods_from_a_log_and_all_from_a_list() {
    let mix = read_mix(file("apache").as_bytes(), None, None).unwrap();
    assert_eq!((mix.count, mix.of_other_methods, mix.requests[0].1.as_str()), (9, 1, "/users/1?ms=20&a=b"));
    assert_eq!(read_mix(file("traefik-json").as_bytes(), None, None).unwrap().requests[0], mix.requests[0]);
    let list = read_mix("# mine\n/a\npost /café?b\n".as_bytes(), None, None).unwrap();
    assert_eq!(format!("{:?}", list.requests), "[(GET, /a), (POST, /caf%C3%A9?b)]");
}

proptest! {
    #![proptest_config(crate::testing::seeded(300))]

    #[test]
    fn no_damaged_line_or_pattern_panics(
        which in 0..FILES.len(),
        edits in prop::collection::vec((any::<prop::sample::Index>(), "[ é\"\\\\$%{}:,.9e-]{0,3}|9{20}"), 1..8),
        is_pattern_damaged: bool,
    ) {
        let damaged = |text: &str| edits.iter().fold(text.to_owned(), |mut text, (at, piece)| {
            text.insert_str(text.floor_char_boundary(at.index(text.len())), piece);
            text
        });
        let (name, pattern) = FILES[which];
        let pattern = pattern.map(|pattern| if is_pattern_damaged { damaged(pattern) } else { pattern.to_owned() });
        let text: String = file(name).lines().map(|line| damaged(line) + "\n" + line + "\n").collect();
        let read = read(&text, pattern.as_deref());
        prop_assert!(read.is_err() || read.unwrap().total().ended() <= 20);
    }
}
