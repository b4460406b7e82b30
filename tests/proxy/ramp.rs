//! `truetail ramp`, against services whose limits are known.

use std::process::Stdio;
use std::sync::atomic::Ordering::SeqCst;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::*;

async fn ramp(words: &str) -> (i32, Value) {
    let (code, json, errors) = command(&format!("ramp --format json {words}")).await;
    (code, serde_json::from_str(&json).expect(&errors))
}

#[tokio::test]
async fn it_finds_the_knee_of_a_known_pool_and_names_what_rose() {
    // Two at once for 25 ms: at most 80 a second.
    let pool = Service::new(2).listen(unused_port(), false);
    for (upstream, settings, cause) in
        [(pool, "", "service"), (Service::start().await.0, "max_concurrency = 2", "the pool \"default\"")]
    {
        let proxy = Proxy::start(upstream, settings).await;
        let words = format!(
            "http://{}/?ms=25 --rates 20,40,160,320 --hold 3s --objective 1s --admin {}",
            proxy.address, proxy.admin
        );
        let (code, found) = ramp(&words).await;
        let steps = found["steps"].as_array().unwrap();
        assert_eq!((code, &found["knee"], steps.len()), (1, &40.0.into(), 3), "{found}");
        assert!(steps[2]["achieved"].as_f64() <= Some(80.0) && steps[2]["littles_law"]["steady"] == false);
        assert!(found["what_rose"].as_str().unwrap().contains(cause), "{}", found["what_rose"]);
        proxy.settled("ok=660").await;
    }
}

#[tokio::test]
async fn a_freeze_of_one_second_in_ten_is_a_p99_near_900_ms() {
    let proxy = Proxy::start(Service::start().await.0, "").await;
    let freeze = async {
        pause(4000).await;
        proxy.freeze();
        let began = std::time::Instant::now();
        pause(1000).await;
        proxy.signal(Signal::CONT);
        began.elapsed().as_secs_f64()
    };
    let words = format!("http://{}/ --rates 100 --hold 10s --even", proxy.address);
    let ((code, found), frozen) = tokio::join!(ramp(&words), freeze);
    let step = &found["steps"][0];
    assert!((0.88..frozen + 0.5).contains(&step["honest"]["99"].as_f64().unwrap()), "{step}");
    assert_eq!((code, &step["count"], &found["knee"]), (0, &1000.into(), &Value::Null));
}

#[tokio::test]
async fn ctrl_c_prints_what_it_has_with_what_still_hangs() {
    let (address, service) = Service::start().await;
    let mut child = truetail();
    child.args([
        "ramp",
        &format!("http://{address}/?ms=60000"),
        "--rates=20,40",
        "--hold=60s",
        "--timeout=60s",
        "--format=json",
    ]);
    let child = child.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    eventually("ten requests", async || service.received.load(SeqCst) >= 10).await;
    pause(300).await;
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let output = child.wait_with_output().unwrap();
    let found: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        (output.status.code(), &found["interrupted"], &found["steps"][0]["complete"]),
        (Some(1), &true.into(), &false.into())
    );
    assert!(found["steps"][0]["honest"]["100"].as_f64() >= Some(0.3));
}

#[tokio::test]
async fn the_method_headers_and_body_are_sent() {
    let service = raw_service(async |mut peer| {
        loop {
            let request = peer.until("hello").await.to_lowercase();
            if !(request.starts_with("put /a?b=c ")
                && request.contains("x-key: 7")
                && request.matches("host: ").eq(["host: "])
                && request.contains("host: shop"))
            {
                return;
            }
            peer.send(OK).await;
        }
    });
    let found = ramp(&format!(
        "http://{}/a?b=c --rates 10 --hold 500ms -X put -H X-Key:7 -H Host:shop -d hello",
        service.await
    ))
    .await
    .1;
    assert_eq!(found["steps"][0]["endings"]["200"], 5);
}

#[tokio::test]
async fn a_slower_step_than_a_version_1_baseline_fails() {
    // Its one step is of 20 a second, with a p99 of about 200 ms.
    let (address, against) =
        (Service::start().await.0, "--rates 20 --hold 1s --baseline tests/data/ramp-v1.json");
    let (code, found) = ramp(&format!("http://{address}/?ms=400 {against}")).await;
    assert_eq!((code, &found["comparison"][0]["worse"]), (1, &true.into()));
    assert_eq!(
        ramp(&format!("http://{address}/?status=401 {against}")).await.1["comparison"][0]["worse"],
        true
    );
    let folder = tempfile::tempdir().unwrap();
    let saved = folder.path().join("saved.json").display().to_string();
    let (code, html, _) = command(&format!(
        "ramp http://{address}/ {against} --even --tolerance 1000 --format html --save {saved}"
    ))
    .await;
    assert!(code == 0 && html.contains("Against the baseline") && html.contains("Throughput against load"));
    let (code, _, errors) = command(&format!("ramp http://{address}/ --rates 7 --baseline {saved}")).await;
    assert!(code == 2 && errors.contains("no step at any of these rates"), "{errors}");

    let before = std::fs::read(&saved).unwrap();
    let alias = folder.path().join("alias.json");
    std::os::unix::fs::symlink(&saved, &alias).unwrap();
    let words = format!("--rates 20 --hold 1s --baseline {saved} --save {}", alias.display());
    assert_eq!(ramp(&format!("http://{address}/?ms=2000 {words}")).await.0, 1);
    assert!(std::fs::read(&saved).unwrap() == before);
}

#[tokio::test]
async fn a_later_step_of_refusals_is_not_met() {
    let answered = std::sync::Arc::new(std::sync::atomic::AtomicU32::new(0));
    let service = raw_service(move |mut peer| {
        let answered = answered.clone();
        async move {
            peer.head().await;
            let status =
                if answered.fetch_add(1, std::sync::atomic::Ordering::SeqCst) < 6 { 200 } else { 401 };
            peer.send(&format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"))
                .await;
        }
    });
    let (code, found) =
        ramp(&format!("http://{} --rates 2,20 --hold 2s --even --objective 5s", service.await)).await;
    assert_eq!(
        (code, &found["steps"][0]["met"], &found["steps"][1]["met"]),
        (1, &true.into(), &false.into())
    );
}

#[tokio::test]
async fn a_target_that_refuses_is_a_failure_and_no_fast_result() {
    let closed = unused_port();
    let (code, found) =
        ramp(&format!("http://{}/ --rates 10,20 --hold 500ms", closed.local_addr().unwrap())).await;
    assert_eq!(
        (code, &found["steps"][0]["honest"]["50"], &found["steps"][0]["endings"]["refused"]),
        (1, &10.0.into(), &5.into())
    );
}

#[tokio::test]
async fn a_mix_names_the_endpoint_that_gives_way_and_says_what_it_left_out() {
    let address = Service::new(2).listen(unused_port(), false);
    let line = |request: &str| format!("::1 - - [31/Dec/2026:09:44:54 +0000] \"{request} HTTP/1.1\" 200 2\n");
    let log: String = (0..50)
        .flat_map(|id| {
            [
                line("GET /home"),
                line("HEAD /home"),
                line(&format!("GET /orders/{id}?ms=100")),
                line("POST /pay"),
            ]
        })
        .collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, log).unwrap();
    let (code, found) =
        ramp(&format!("http://{address} --requests {} --rates 10,150 --hold 2s", file.path().display()))
            .await;
    assert_eq!(
        (code, &found["knee"], &found["gives_way"]["endpoint"]),
        (0, &10.0.into(), &"GET /orders/{id}".into()),
        "{found}"
    );
    assert_eq!(found["steps"][1]["endpoints"].as_array().unwrap().len(), 3);
    assert!(found["left_out"].as_str().unwrap().contains("25% for their method"), "{found}");
}

#[tokio::test]
async fn redirects_refusals_and_a_closed_port_are_failures_of_the_test() {
    let (address, _) = Service::start().await;
    let closed = unused_port();
    let cases = [
        (format!("{address}/?status=302"), "most of them 302"),
        (format!("{address}/?status=401"), "most of them 401"),
        (closed.local_addr().unwrap().to_string(), "refused the connection"),
    ];
    for (target, words) in cases {
        let (code, text, errors) = command(&format!("ramp http://{target} --rates 10,20 --hold 500ms")).await;
        assert!(code == 1 && text.contains("The test failed") && errors.contains(words), "{text}{errors}");
        assert!(!errors.contains("step 2") && !errors.contains("p99"), "{errors}");
    }
}
