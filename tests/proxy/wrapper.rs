//! `truetail -- COMMAND`, with shell scripts as the service. One that must listen becomes a second truetail.

use std::fs;
use std::io::Write;
use std::net::SocketAddr;
use std::process::{Command, Stdio};

use procfs::process::Process;
use rustix::process::Signal;

use crate::support::*;

fn with_path() -> Command {
    let mut command = truetail();
    command.env("PATH", std::env::var_os("PATH").unwrap()).stdin(Stdio::null());
    command
}

async fn wrap(command: Command, script: &str) -> Proxy {
    Proxy::launch(command, &["--", "sh", "-c", script], "").await
}

/// It passes requests on to `service`, and cuts them at once when it is told to stop.
fn listening_on(host: &str, service: SocketAddr) -> String {
    let program = env!("CARGO_BIN_EXE_truetail");
    format!(
        "exec {program} --listen {host}:$PORT --admin 0 --upstream {service} --drain-timeout 0s 2>/dev/null"
    )
}

async fn listening() -> String {
    listening_on("127.0.0.1", Service::start().await.0)
}

async fn logged(proxy: &Proxy, words: &str) {
    eventually(words, async || proxy.log().contains(words)).await;
}

async fn line_of(proxy: &Proxy, file: &str) -> String {
    let read = || fs::read_to_string(proxy.file(file)).unwrap_or_default();
    eventually(file, async || read().ends_with('\n')).await;
    read().trim().to_owned()
}

fn state_of(pid: &str) -> Option<char> {
    Some(Process::new(pid.parse().unwrap()).ok()?.stat().ok()?.state)
}

#[tokio::test]
async fn the_port_opens_once_the_service_listens_and_the_service_stops_last() {
    let mut proxy =
        wrap(with_path(), &format!("until [ -e go ]; do sleep 0.05; done; {}", listening().await)).await;
    assert!(std::net::TcpStream::connect(proxy.address).is_err());
    assert!(std::net::TcpListener::bind(proxy.address).is_err());
    fs::write(proxy.file("go"), "").unwrap();
    logged(&proxy, "the service listens").await;
    assert_eq!(proxy.get("/").await.status, 200);
    eventually("the service's CPU", async || proxy.metrics().await.sum("service_cpu_cores") > 0.0).await;
    assert_eq!(proxy.metrics().await.sum("upstream_outages_total"), 0.0);
    let mut slow = proxy.ask("GET /?ms=1500", &[]).await;
    proxy.until("inflight_requests", 1).await;
    proxy.signal(Signal::TERM);
    assert_eq!(slow.reply().await.status, 200);
    assert_eq!(proxy.exit().await.code(), Some(0));
}

#[tokio::test]
async fn a_service_that_ends_before_it_listens_ends_the_proxy() {
    let mut proxy = wrap(with_path(), "until [ -e go ]; do sleep 0.05; done; exit 3").await;
    assert_eq!(get(proxy.admin, "/readyz").await.status, 503);
    fs::write(proxy.file("go"), "").unwrap();
    assert_eq!(proxy.exit().await.code(), Some(3));
}

#[tokio::test]
async fn the_service_is_found_on_any_address_of_this_machine() {
    for host in ["[::1]", "127.0.1.1"] {
        let proxy = wrap(with_path(), &listening_on(host, Service::start().await.0)).await;
        logged(&proxy, "the service listens").await;
        assert_eq!(proxy.get("/").await.status, 200, "{host}");
    }
}

#[tokio::test]
async fn a_stream_does_not_keep_the_signal_from_the_service() {
    let service = raw_service(async |mut peer| {
        peer.head().await;
        peer.send("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n").await.rest().await;
    });
    let script = listening_on("127.0.0.1", service.await);
    let mut proxy = Proxy::launch(with_path(), &["--", "sh", "-c", &script], "drain_timeout = '1h'").await;
    logged(&proxy, "the service listens").await;
    let mut stream = proxy.ask("GET /", &[]).await;
    stream.head().await;
    proxy.signal(Signal::TERM);
    assert_eq!(proxy.exit().await.code(), Some(0));
}

#[tokio::test]
async fn a_request_that_hangs_keeps_it_back_for_less_than_the_drain() {
    let mut proxy = wrap(with_path(), &listening().await).await;
    logged(&proxy, "the service listens").await;
    let _hanging = proxy.ask("GET /?ms=60000", &[]).await;
    proxy.until("inflight_requests", 1).await;
    let began = std::time::Instant::now();
    proxy.signal(Signal::TERM);
    assert_eq!(proxy.exit().await.code(), Some(0));
    assert!(began.elapsed() >= millis(7000) && !proxy.log().contains("run out"));
}

#[tokio::test]
async fn sigusr1_is_the_services_and_pre_stop_is_ours() {
    let proxy = wrap(with_path(), "trap 'echo >>usr1' USR1; echo >began; while :; do sleep 0.05; done").await;
    line_of(&proxy, "began").await;
    proxy.signal(Signal::USR1);
    line_of(&proxy, "usr1").await;
    assert!(!get(proxy.admin, "/readyz").await.body.contains("shutting down"));
    assert_eq!(command(&format!("pre-stop --pid {}", proxy.pid())).await.0, 0);
    logged(&proxy, "sending clients away").await;
    assert_eq!(fs::read_to_string(proxy.file("usr1")).unwrap(), "\n");
}

#[test]
fn a_setting_that_cannot_be_used_is_refused_before_the_service_starts() {
    let (status, _, errors) =
        run(with_path().args(["--listen=0", "--admin=0", "--access-log=/no/such/log", "--", "true"]));
    assert!(status == 2 && !errors.contains("started"), "{errors}");
}

#[tokio::test]
async fn the_log_says_when_the_service_ignores_its_signal() {
    let proxy = wrap(with_path(), "trap '' TERM; echo >began; while :; do sleep 0.05; done").await;
    line_of(&proxy, "began").await;
    proxy.signal(Signal::TERM);
    logged(&proxy, "ignores SIGTERM").await;
}

#[tokio::test]
async fn a_service_that_daemonises_ends_with_the_proxy() {
    let script = "setsid sh -c 'sleep 60 & echo $$ $! >pids; wait' & until [ -s pids ]; do sleep 0.05; done";
    let mut proxy = wrap(with_path(), script).await;
    proxy.exit().await;
    assert!(line_of(&proxy, "pids").await.split(' ').all(|pid| state_of(pid).is_none()));
    assert!(proxy.log().contains("daemonises"));
}

#[test]
fn it_exits_as_a_shell_would() {
    let exit = |words: &[&str]| run(with_path().args(["--listen=0", "--admin=0", "--"]).args(words));
    assert_eq!(exit(&["sh", "-c", "kill -9 $$"]).0, 137);
    assert_eq!(exit(&["/"]).0, 126);
    let (status, _, errors) = exit(&["no-such-program"]);
    assert!(status == 127 && errors.contains("no-such-program"), "{errors}");
    let (status, _, errors) = run(with_path().env("PORT", "http").args(["--", "true"]));
    assert!(status == 2 && errors.contains("PORT=\"http\""), "{errors}");
}

#[test]
fn the_service_keeps_its_input_its_output_and_its_limits() {
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -Sn 100; exec \"$0\" \"$@\"", env!("CARGO_BIN_EXE_truetail")]);
    limited.args(["--listen=0", "--admin=0", "--upstream=9", "--", "sh", "-c", "cat; ulimit -n; echo $PORT"]);
    let mut child =
        limited.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"input\n").unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, b"input\n100\n9\n");
}

#[tokio::test]
async fn a_platforms_port_is_ours_and_the_service_gets_another() {
    let mut command = with_path();
    command.env("PORT", "0");
    let proxy = wrap(command, "echo $PORT >port; exec sleep 60").await;
    assert!(proxy.address.ip().is_unspecified() && proxy.admin.ip().is_loopback());
    assert!(![0, proxy.address.port()].contains(&line_of(&proxy, "port").await.parse().unwrap()));
}

#[tokio::test]
async fn signals_are_passed_on_and_orphans_are_reaped() {
    let script = "trap 'echo >quit' QUIT; trap 'echo >usr2' USR2; trap 'exit 5' INT
        (sh -c 'echo $$ >orphan; sleep 0.3' &)
        while :; do sleep 0.05; done";
    let mut proxy = wrap(with_path(), script).await;
    let orphan = line_of(&proxy, "orphan").await;
    eventually("the orphan is reaped", async || state_of(&orphan).is_none()).await;
    for (signal, file) in [(Signal::QUIT, "quit"), (Signal::USR2, "usr2")] {
        proxy.signal(signal);
        line_of(&proxy, file).await;
    }
    proxy.signal(Signal::INT);
    assert_eq!(proxy.exit().await.code(), Some(5));
}

#[tokio::test]
async fn a_reload_does_not_end_a_service_that_has_no_use_for_it() {
    let mut proxy = wrap(with_path(), "trap 'exit 1' HUP; echo >began; while :; do sleep 0.05; done").await;
    line_of(&proxy, "began").await;
    proxy.reload("objective = '1s'").await;
    pause(200).await;
    proxy.signal(Signal::TERM);
    assert_eq!(proxy.exit().await.code(), Some(128 + Signal::TERM.as_raw()));
}

#[tokio::test]
async fn no_process_of_the_service_outlives_a_killed_proxy() {
    let proxy = wrap(with_path(), "sleep 60 & echo $$ $! >pids; wait").await;
    let pids = line_of(&proxy, "pids").await;
    proxy.signal(Signal::KILL);
    let is_gone = |pid| state_of(pid).is_none_or(|state| state == 'Z');
    eventually("the service's end", async || pids.split(' ').all(is_gone)).await;
}

#[test]
fn without_a_file_to_reload_a_hangup_is_the_services() {
    let script = "trap 'exit 7' HUP; kill -HUP $PPID; for _ in $(seq 200); do sleep 0.05; done";
    assert_eq!(run(with_path().args(["--listen=0", "--admin=0", "--", "sh", "-c", script])).0, 7);
}

#[test]
fn the_service_may_use_huge_pages_and_an_unused_port_variable_is_ignored() {
    let words = ["--listen=0", "--admin=0", "--", "grep", "THP_enabled", "/proc/self/status"];
    let outside = run(Command::new("grep").args(&words[4..])).1;
    assert_eq!(run(with_path().env("PORT", "tcp://x").args(words)).1, outside);
}

#[tokio::test]
async fn a_program_behind_a_shell_gets_to_clean_up() {
    let program = "trap 'sleep 0.3; echo >cleaned; exit' TERM; echo >began; while :; do sleep 0.05; done";
    let mut proxy = wrap(with_path(), &format!("sh -c \"{program}\"; true")).await;
    line_of(&proxy, "began").await;
    proxy.signal(Signal::TERM);
    proxy.exit().await;
    assert!(proxy.file("cleaned").exists());
}
