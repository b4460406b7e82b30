use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{Metrics, Peer, Reply, TEST_TIMEOUT, eventually, get, pause};

pub fn truetail() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_truetail"));
    command.env_clear();
    command
}

/// The exit code, standard output and standard error.
pub fn run(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

/// Runs truetail with these words, while the test's own servers go on.
pub async fn command(words: &str) -> (i32, String, String) {
    let words: Vec<String> = words.split(' ').map(str::to_owned).collect();
    tokio::task::spawn_blocking(move || run(truetail().args(words))).await.unwrap()
}

pub struct Proxy {
    pub address: SocketAddr,
    pub admin: SocketAddr,
    child: Child,
    folder: TempDir,
}

impl Proxy {
    pub async fn start(upstream: impl ToString, settings: &str) -> Self {
        Proxy::start_with(truetail(), upstream, settings).await
    }

    pub async fn start_with(command: Command, upstream: impl ToString, settings: &str) -> Self {
        Proxy::launch(command, &["--upstream", &upstream.to_string()], settings).await
    }

    /// `last` comes after all other arguments.
    pub async fn launch(mut command: Command, last: &[&str], settings: &str) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("settings.toml"), settings).unwrap();
        let has_port = command.get_envs().any(|(name, _)| name == "PORT");
        if !has_port && !command.get_args().any(|argument| argument == "--listen") {
            command.arg("--listen=127.0.0.1:0");
        }
        command.args(["--admin=127.0.0.1:0", "--log-format=json", "--config=settings.toml"]);
        command.args(last).current_dir(folder.path());
        let child = command.stderr(File::create(folder.path().join("log")).unwrap()).spawn().unwrap();
        let unknown = ([0, 0, 0, 0], 0).into();
        let mut proxy = Proxy { address: unknown, admin: unknown, child, folder };
        eventually("the start", async || proxy.log().contains("running") || proxy.log().contains("error:"))
            .await;
        let log = proxy.log();
        let line: serde_json::Value =
            serde_json::from_str(log.lines().find(|line| line.contains("running")).expect(&log)).unwrap();
        [proxy.address, proxy.admin] =
            ["listen", "admin"].map(|key| line[key].as_str().unwrap().parse().unwrap());
        proxy
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.file("log")).unwrap()
    }

    /// The log's lines so far that have this field with this value.
    pub fn log_lines(&self, field: &str, value: &str) -> Vec<serde_json::Value> {
        let log = self.log();
        let lines = log.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
        lines.filter(|line| line[field] == value).collect()
    }

    /// Waits for so many lines in the file `access.log`.
    pub async fn access_lines(&self, count: usize) -> Vec<serde_json::Value> {
        let read = || fs::read_to_string(self.file("access.log")).unwrap_or_default();
        eventually("the access log's lines", async || read().matches('\n').count() == count).await;
        read().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub async fn connect(&self) -> Peer {
        Peer::connect(self.address).await
    }

    /// A new connection that has sent this request.
    pub async fn ask(&self, line: &str, headers: &[&str]) -> Peer {
        let mut peer = self.connect().await;
        peer.ask(line, headers).await;
        peer
    }

    pub async fn get(&self, target: &str) -> Reply {
        get(self.address, target).await
    }

    pub async fn metrics(&self) -> Metrics {
        Metrics(get(self.admin, "/metrics").await.body)
    }

    pub async fn snapshot(&self) -> serde_json::Value {
        serde_json::from_str(&get(self.admin, "/api/v1/snapshot").await.body).unwrap()
    }

    /// What `truetail report` makes of it, as JSON.
    pub async fn report(&self) -> serde_json::Value {
        serde_json::from_str(&command(&format!("report {} --format json", self.admin)).await.1).unwrap()
    }

    /// The live page's banner, as HTML.
    pub async fn banner(&self) -> String {
        let view: serde_json::Value =
            serde_json::from_str(&get(self.admin, "/page/view").await.body).unwrap();
        view["fragments"]["verdict"].as_str().unwrap().to_owned()
    }

    /// Waits until the matching series add up to `value`. A series that is missing is not 0.
    pub async fn until(&self, selector: &str, value: u32) -> Metrics {
        let what = format!("{selector} = {value}");
        eventually(&what, async || {
            let values = self.metrics().await.values(selector);
            !values.is_empty() && values.iter().sum::<f64>() == f64::from(value)
        })
        .await;
        self.metrics().await
    }

    /// Waits until exactly these requests have ended, and nothing is left in any gauge.
    pub async fn settled(&self, outcomes: &str) -> Metrics {
        let began = std::time::Instant::now();
        loop {
            let metrics = self.metrics().await;
            if metrics.outcomes() == outcomes && metrics.is_at_rest() {
                return metrics;
            }
            let failures: Vec<_> = metrics
                .0
                .lines()
                .filter(|line| line.starts_with("truetail_failures") && !line.ends_with(" 0.0"))
                .collect();
            assert!(
                began.elapsed() < TEST_TIMEOUT,
                "{}, not {outcomes}, or not at rest: {failures:#?}",
                metrics.outcomes()
            );
            pause(10).await;
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Stops the process, as a CPU quota does, until `Signal::CONT`.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
        rustix::process::waitpid(Some(Pid::from_child(&self.child)), rustix::process::WaitOptions::UNTRACED)
            .unwrap();
    }

    pub async fn reload(&self, settings: &str) -> Metrics {
        let before = self.metrics().await.sum("config_reloads_total");
        fs::write(self.file("settings.toml"), settings).unwrap();
        self.signal(Signal::HUP);
        self.until("config_reloads_total", before as u32 + 1).await
    }

    pub async fn exit(&mut self) -> ExitStatus {
        eventually("the exit", async || self.child.try_wait().unwrap().is_some()).await;
        self.child.wait().unwrap()
    }

    #[cfg(target_os = "linux")]
    pub fn resident_kib(&self) -> u64 {
        procfs::process::Process::new(self.child.id() as i32).unwrap().status().unwrap().vmrss.unwrap()
    }

    #[cfg(target_os = "linux")]
    pub fn peak_memory_mib(&self) -> u64 {
        procfs::process::Process::new(self.child.id() as i32).unwrap().status().unwrap().vmhwm.unwrap() / 1024
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("The proxy's log:\n{}", self.log());
        } else {
            assert!(!self.log().contains("panicked"), "{}", self.log());
        }
    }
}
