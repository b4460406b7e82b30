//! The programs under test. Each proxy has core 0; the service, the load and this program share core 1.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use procfs::process::Process;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::TempDir;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

/// `BENCH_BINARY` names another build, such as the image's static one.
pub static TRUETAIL: LazyLock<String> =
    LazyLock::new(|| std::env::var("BENCH_BINARY").unwrap_or(env!("CARGO_BIN_EXE_truetail").to_owned()));
pub const ROUNDS: usize = 15;

pub fn prepare() {
    // `cargo bench` has built it with the tests' features. This puts the users' binary in its place.
    if std::env::var_os("BENCH_BINARY").is_none() {
        assert!(
            Command::new(env!("CARGO")).args(["build", "--release", "--quiet"]).status().unwrap().success()
        );
    }
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    output(&format!("taskset -apc 1 {}", std::process::id()));
}

pub fn output(words: &str) -> String {
    let mut words = words.split_whitespace();
    let program = words.next().unwrap();
    let output =
        Command::new(program).args(words).output().unwrap_or_else(|error| panic!("{program}: {error}"));
    assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub struct Server {
    pub port: u16,
    pub admin: u16,
    child: Child,
}

impl Server {
    fn start(cores: &str, words: &str, port: u16, admin: u16) -> Self {
        let child = Command::new("taskset")
            .args(["-c", cores])
            .args(words.split(' '))
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let server = Server { port, admin, child };
        let listens = |_| {
            TcpStream::connect(("127.0.0.1", port))
                .inspect_err(|_| std::thread::sleep(Duration::from_millis(20)))
                .is_ok()
        };
        assert!((0..500).any(listens), "did not start: {words}");
        server
    }

    pub fn process(&self) -> Process {
        Process::new(self.child.id() as i32).unwrap()
    }

    /// Of each thread, with its name.
    pub fn thread_seconds(&self) -> Vec<(String, f64)> {
        let tasks = self.process().tasks().unwrap().flatten();
        tasks
            .map(|task| (task.stat().unwrap().comm, task.schedstat().unwrap().sum_exec_runtime as f64 / 1e9))
            .collect()
    }

    /// Of the threads that are alive, which are all but those that render a scrape.
    pub fn cpu_seconds(&self) -> f64 {
        self.thread_seconds().iter().map(|(_, seconds)| seconds).sum()
    }

    pub fn peak_mib(&self) -> f64 {
        self.process().status().unwrap().vmhwm.unwrap() as f64 / 1024.0
    }

    /// As Prometheus 3 asks by default. Gives the size of the reply.
    pub fn scrape(&self) -> usize {
        let (mut stream, mut reply) = (TcpStream::connect(("127.0.0.1", self.admin)).unwrap(), Vec::new());
        let request = "GET /metrics HTTP/1.1\r\nHost: a\r\nAccept: application/openmetrics-text\r\nAccept-Encoding: gzip\r\n\r\n";
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_end(&mut reply).unwrap();
        assert!(reply.starts_with(b"HTTP/1.1 200"));
        reply.len()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

/// How clients reach a proxy.
#[derive(Clone, Copy, PartialEq)]
pub enum Front {
    Http1,
    Http2,
    /// The service speaks HTTP/2 too.
    Grpc,
    Tls,
}

impl Front {
    fn nginx_word(self) -> &'static str {
        match self {
            Front::Http1 => "",
            Front::Http2 | Front::Grpc => "http2",
            Front::Tls => "ssl",
        }
    }
}

/// nginx as the service: 128 bytes for any path, and 1 MiB for /large.
pub struct Rig {
    folder: TempDir,
    pub service: Server,
}

impl Rig {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let (root, small) = (folder.path().display().to_string(), "x".repeat(128));
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        fs::write(folder.path().join("both.pem"), made.cert.pem() + &made.signing_key.serialize_pem())
            .unwrap();
        fs::write(folder.path().join("large"), vec![b'x'; 1 << 20]).unwrap();
        let locations =
            format!("location / {{ return 200 {small}; }} location /large {{ root {root}; sendfile on; }}");
        Rig { service: nginx(&root, "1", "", "", &locations), folder }
    }

    /// nginx answers each call with a message of 128 bytes, and a status in a trailer. The mirror makes it read
    /// the request's body first, as a real service does.
    pub fn for_grpc() -> Self {
        let mut rig = Rig::new();
        let root = rig.folder.path().display().to_string();
        let message = rig.write("message", &format!("\0\0\0\0{}{}", char::from(123), "x".repeat(123)));
        let locations = format!(
            "error_page 404 =200 /message; add_trailer grpc-status 0; etag off; default_type application/grpc;
             open_file_cache max=8; log_not_found off; location /message {{ alias {message}; }}
             location / {{ root {root}; mirror /nothing; }} location /nothing {{ return 204; }}"
        );
        rig.service = nginx(&root, "1", "", "http2", &locations);
        rig
    }

    pub fn write(&self, name: &str, text: &str) -> String {
        fs::write(self.folder.path().join(name), text).unwrap();
        self.folder.path().join(name).display().to_string()
    }

    pub fn truetail(&self, settings: &str) -> Server {
        self.truetail_for(self.service.port, settings)
    }

    pub fn truetail_for(&self, service: u16, settings: &str) -> Server {
        self.truetail_at(&format!("127.0.0.1:{service}"), settings)
    }

    pub fn truetail_at(&self, service: &str, settings: &str) -> Server {
        let (port, admin, file) = (free_port(), free_port(), self.write("truetail.toml", settings));
        let words =
            format!("{} --upstream={service} --listen={port} --admin={admin} --config={file}", *TRUETAIL);
        Server::start("0", &words, port, admin)
    }

    fn pem(&self) -> String {
        self.folder.path().join("both.pem").display().to_string()
    }

    /// What truetail needs to be reached in this way.
    pub fn settings_for(&self, front: Front) -> String {
        if front == Front::Tls {
            format!("tls_cert = '{0}'\ntls_key = '{0}'", self.pem())
        } else {
            String::new()
        }
    }

    pub fn tls_connector(&self) -> TlsConnector {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(self.pem()).unwrap()).unwrap();
        let builder = ClientConfig::builder_with_provider(default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap();
        Arc::new(builder.with_root_certificates(roots).with_no_client_auth()).into()
    }

    /// nginx as it needs least memory: it passes bodies on as they come, through its default buffers.
    pub fn streaming_nginx(&self, service: &str, front: Front) -> Server {
        let shared = format!(
            "ssl_certificate {0}; ssl_certificate_key {0}; ssl_protocols TLSv1.3; http2_max_concurrent_streams 4096;
             proxy_http_version 1.1; proxy_buffering off; proxy_request_buffering off; client_max_body_size 0;",
            self.pem()
        );
        let locations = format!("location / {{ proxy_pass http://{service}; }}");
        nginx(&self.folder.path().display().to_string(), "0", &shared, front.nginx_word(), &locations)
    }

    /// truetail, nginx and HAProxy.
    pub fn proxies(&self, front: Front) -> [Server; 3] {
        let root = self.folder.path().display().to_string();
        let service = self.service.port;
        let port = free_port();
        let pem = self.pem();
        let bind = match front {
            Front::Http1 => String::new(),
            Front::Http2 | Front::Grpc => "proto h2".to_owned(),
            Front::Tls => format!("ssl crt {pem}"),
        };
        let shared = format!(
            "upstream u {{ server 127.0.0.1:{service}; keepalive 1024; keepalive_requests 100000000; }}
             ssl_certificate {pem}; ssl_certificate_key {pem}; ssl_protocols TLSv1.3; proxy_http_version 1.1;
             proxy_set_header Connection ''; proxy_set_header X-Forwarded-For $remote_addr;"
        );
        // With its default buffers nginx would write a large body to disk, which is no fair peer.
        let locations = "location / { proxy_pass http://u; } location /bench.Service { grpc_pass u; }
            location /large { proxy_pass http://u; proxy_buffering off; proxy_buffer_size 256k; proxy_buffers 4 256k; }";
        let (scheme, back) = if front == Front::Grpc { ("h2c", "proto h2") } else { ("http", "") };
        let haproxy = format!(
            "global\n nbthread 1\n maxconn 4096\nlisten l\n mode http\n option forwardfor\n http-reuse always\n timeout connect 5s
             timeout client 60s\n timeout server 60s\n bind 127.0.0.1:{port} {bind}\n server s 127.0.0.1:{service} {back}\n"
        );
        let haproxy =
            Server::start("0", &format!("haproxy -db -f {}", self.write("haproxy.cfg", &haproxy)), port, 0);
        [
            self.truetail_at(&format!("{scheme}://127.0.0.1:{service}"), &self.settings_for(front)),
            nginx(&root, "0", &shared, front.nginx_word(), locations),
            haproxy,
        ]
    }

    /// Arguments for wrk that go round the routes of `routes`.
    pub fn round_the_routes(&self, count: usize) -> String {
        let script = format!(
            "local all, at = {{}}, 0
             init = function() for i = 1, {count} do all[i] = wrk.format('GET', '/r' .. i .. '/7') end end
             request = function() at = at % {count} + 1; return all[at] end"
        );
        format!("-s {}", self.write(&format!("{count}.lua"), &script))
    }
}

fn nginx(root: &str, core: &str, shared: &str, listen: &str, locations: &str) -> Server {
    let port = free_port();
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|each| format!("{each}_temp_path {root}/{each};"))
        .concat();
    let config = format!(
        "daemon off; master_process off; pid {root}/{port}.pid; events {{ worker_connections 19000; }}
         http {{ access_log off; keepalive_requests 100000000; {temporary} {shared}
                 server {{ listen 127.0.0.1:{port} backlog=4096 {listen}; {locations} }} }}"
    );
    fs::write(format!("{root}/{port}.conf"), config).unwrap();
    Server::start(core, &format!("nginx -e stderr -c {root}/{port}.conf"), port, 0)
}

/// Settings for the routes /r1/{id} and so on.
pub fn routes(count: usize) -> String {
    (1..=count).map(|number| format!("[[route]]\nname = 'r{number}'\npath = '/r{number}/{{id}}'\n")).collect()
}

/// Gives the number of requests, none of which failed.
pub fn wrk(arguments: &str) -> f64 {
    let report = output(&format!("wrk -t1 {arguments}"));
    assert!(!report.contains("Non-2xx") && !report.contains("Socket errors"), "{report}");
    number_before(&report, " requests in")
}

/// Makes exactly so many requests, none of which may fail.
pub fn h2load(requests: u32, arguments: &str) -> f64 {
    let report = output(&format!("h2load -n{requests} {arguments}"));
    assert!(
        report.contains(&format!("{requests} succeeded")) && report.contains(&format!("{requests} 2xx")),
        "{report}"
    );
    f64::from(requests)
}

pub fn number_before(text: &str, words: &str) -> f64 {
    text.split_once(words).and_then(|(before, _)| before.split_whitespace().last()?.parse().ok()).expect(text)
}

/// Measures each subject in each round, beginning each round with another. Gives each one's figures.
pub fn alternate<S, T, const N: usize>(subjects: &[S; N], measure: impl Fn(&S) -> T) -> [Vec<T>; N] {
    let mut figures = [(); N].map(|()| Vec::new());
    subjects.iter().for_each(|subject| drop(measure(subject)));
    for turn in 0..ROUNDS * N {
        let index = (turn + turn / N) % N;
        figures[index].push(measure(&subjects[index]));
    }
    figures
}

/// The lower quartile, the median and the upper quartile.
pub fn quartiles(figures: impl IntoIterator<Item = f64>) -> [f64; 3] {
    let mut sorted: Vec<f64> = figures.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| sorted[quarter * sorted.len() / 4])
}

pub fn median(figures: &[f64]) -> f64 {
    quartiles(figures.iter().copied())[1]
}

/// The median of the rounds' ratios, and their middle half.
pub fn ratio(ours: &[f64], theirs: &[f64]) -> String {
    let [low, middle, high] = quartiles(ours.iter().zip(theirs).map(|(ours, theirs)| ours / theirs));
    format!("{middle:.2}x ({low:.2} to {high:.2})")
}

/// Of truetail, nginx and HAProxy, in seconds.
pub fn against_the_better_peer(what: &str, [ours, nginx, haproxy]: &[Vec<f64>; 3]) {
    let (name, peer) = if median(nginx) <= median(haproxy) { ("nginx", nginx) } else { ("HAProxy", haproxy) };
    let [own, nginx, haproxy] = [ours, nginx, haproxy].map(|each| median(each) * 1e6);
    println!(
        "{what}: {} of {name}; truetail {own:.1}, nginx {nginx:.1}, HAProxy {haproxy:.1} µs",
        ratio(ours, peer)
    );
}
