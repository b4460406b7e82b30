//! Settings, as a person hands them to the binary.

use std::fs;

use crate::support::*;

const VERSION_1: &str = include_str!("../data/settings-v1.toml");

fn check(bytes: &[u8]) -> (i32, String, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("t.toml"), bytes).unwrap();
    run(truetail().current_dir(&folder).args(["check", "t.toml"]))
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = check(VERSION_1.as_bytes());
    assert!(clean.0 == 0 && clean.1.contains("99.9% in 137ms"), "{clean:?}");
    let windows = format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [windows.as_bytes(), &utf16, &[b"# caf\xe9\n", VERSION_1.as_bytes()].concat()] {
        assert_eq!(check(bytes), clean);
    }
}

#[test]
fn the_examples_are_valid() {
    for name in ["minimal", "full", "grpc"] {
        let (code, _, complaints) = check(&fs::read(format!("config/{name}.toml")).unwrap());
        assert_eq!((code, complaints.as_str()), (0, ""), "{name}");
    }
}

#[test]
fn limits_on_the_file_are_far_above_real_use() {
    let routes = |count| {
        (0..count).fold("upstream = 'a:1'\n".to_owned(), |file, n| {
            file + &format!("[[route]]\nname = 'r{n}'\npath = '/{n}'\n")
        })
    };
    assert_eq!(check(routes(1000).as_bytes()).0, 0);
    for (file, limit) in [(routes(5001), "5000"), ("#".repeat(5 << 20), "4.0 MiB")] {
        let (code, _, message) = check(file.as_bytes());
        assert!(code == 2 && message.contains(limit), "{message}");
    }
}

#[test]
fn a_mistake_names_the_flag_or_the_variable() {
    let (code, _, message) = run(truetail().args(["--upstream", "a:1"]).env("TRUETAIL_TIMEOUT", "60"));
    assert!(code == 2 && message.contains("TRUETAIL_TIMEOUT") && message.contains("60s"), "{message}");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let listen = format!("--listen={}", taken.local_addr().unwrap());
    let (code, _, message) = run(truetail().args(["--upstream=127.0.0.1:1", "--admin=127.0.0.1:0", &listen]));
    assert!(code == 2 && message.contains("--listen") && message.contains("in use"), "{message}");
}

#[tokio::test]
async fn check_counts_the_series_and_the_manual_has_them_all() {
    let proxy =
        Proxy::start(unused_port().local_addr().unwrap(), "max_concurrency = 1\ndependencies = false").await;
    let metrics = proxy.metrics().await.0;
    let series = metrics
        .lines()
        .filter(|line| line.starts_with("truetail_") && !line.starts_with("truetail_accept"))
        .count();
    let printed = run(truetail().args(["check", "--upstream=127.0.0.1:1", "--max-concurrency=1"])).1;
    let counted: usize = printed.lines().last().unwrap().split(' ').next().unwrap().parse().unwrap();
    assert!((series..series + 30).contains(&counted), "{counted} for {series}");
    let names = metrics
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE ")?.trim_start_matches("truetail_").split(' ').next());
    let reasons = metrics.split("reason=\"").skip(1).filter_map(|rest| rest.split('"').next());
    for word in names.chain(reasons) {
        assert!(include_str!("../../docs/metrics.md").contains(&format!("`{word}`")), "{word}");
    }
}
