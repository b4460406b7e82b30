//! An access log that cannot be written. A limit on the size of files stands in for a full disk.

use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::support::*;

#[tokio::test]
async fn a_failed_write_loses_only_its_lines_and_both_the_log_and_the_report_say_so() {
    let proxy = Proxy::start(Service::start().await.0, "access_log = 'access.log'").await;
    let limit = |bytes| {
        prlimit(Pid::from_raw(proxy.pid() as i32), Resource::Fsize, Rlimit { current: bytes, maximum: None })
            .unwrap()
    };
    let log = || std::fs::read_to_string(proxy.file("access.log")).unwrap();
    let whole =
        || log().lines().filter(|line| line.ends_with("\"}") || line.contains("lines_lost")).count() as u32;
    limit(Some(5000));
    for _ in 0..20 {
        assert_eq!(proxy.get("/").await.status, 200);
    }
    eventually("the limit", async || log().len() == 5000).await;
    let lost = 20 - whole();
    proxy.until("log_lines_dropped_total log=access", lost).await;
    eventually("the warning", async || proxy.log().contains("File too large")).await;
    limit(None);
    proxy.get("/").await;
    eventually("the next line", async || log().ends_with(&format!("\"lines_lost\":{lost}}}\n"))).await;

    let (status, report, _) =
        command(&format!("report {} --format json", proxy.file("access.log").display())).await;
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    assert_eq!((status, &report["count"]), (0, &(21 - lost).into()));
    assert!(report["limitations"].to_string().contains(&format!("lost {lost} lines")), "{report}");
}

#[tokio::test]
async fn a_line_that_an_earlier_process_left_torn_does_not_spoil_the_next() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("access.log");
    std::fs::write(&path, "{\"version\":1,\"ti").unwrap();
    let proxy = Proxy::start(Service::start().await.0, &format!("access_log = {path:?}")).await;
    proxy.get("/").await;
    eventually("the line", async || std::fs::read_to_string(&path).unwrap().ends_with("}\n")).await;
    let report = command(&format!("report {}", path.display())).await.1;
    assert!(report.contains("1 request") && report.contains("1 torn line"), "{report}");
}
