//! Runs the differential tests' harness on the fuzzer's inputs. Each input becomes the scripts of some connections.

#[path = "../../tests/proxy/differential/harness/mod.rs"]
mod harness;

use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use arbitrary::Unstructured;
use harness::{Rig, SETTINGS, Witness, http1, http2};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};

/// Most of a script's time is pauses, so many run at once.
const MAX_SCRIPTS: usize = 32;
/// In such a pause an idle connection is parked, and a close after it is no half-close.
const LONG_PAUSE: Duration = Duration::from_millis(120);

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());
static BEFORE_HTTP1: LazyLock<Mutex<Rig>> = LazyLock::new(|| Mutex::new(RUNTIME.block_on(start(false))));
static BEFORE_HTTP2: LazyLock<Mutex<Rig>> = LazyLock::new(|| Mutex::new(RUNTIME.block_on(start(true))));

pub fn http1_connections(input: &[u8]) {
    let scripts = scripts(input, http1::Script::generate);
    RUNTIME.block_on(http1::check(&mut BEFORE_HTTP1.lock().unwrap(), &scripts, LONG_PAUSE));
}

/// The first byte chooses the service's version of HTTP.
pub fn http2_connections(input: &[u8]) {
    let Some((first, input)) = input.split_first() else { return };
    let service_is_http2 = first % 2 == 1;
    let scripts = scripts(input, |input| http2::Script::generate(input, service_is_http2));
    let rig = if service_is_http2 { &BEFORE_HTTP2 } else { &BEFORE_HTTP1 };
    RUNTIME.block_on(http2::check(&mut rig.lock().unwrap(), &scripts, LONG_PAUSE, false));
}

fn scripts<T>(input: &[u8], generate: impl Fn(&mut Unstructured) -> arbitrary::Result<T>) -> Vec<T> {
    let mut input = Unstructured::new(input);
    let next = || if input.is_empty() { None } else { generate(&mut input).ok() };
    std::iter::from_fn(next).take(MAX_SCRIPTS).collect()
}

/// The folder is removed at the end of this, and the access log lives on as an open file.
async fn start(service_is_http2: bool) -> Rig {
    // A Rust program ignores SIGPIPE from its start, but libFuzzer's `main` does not. This handler is never removed.
    drop(signal(SignalKind::pipe()).unwrap());
    let witness = Arc::new(Witness::default());
    let upstream = witness.listen(service_is_http2);
    let folder = tempfile::tempdir().unwrap();
    let (file, log) = (folder.path().join("settings.toml"), folder.path().join("access"));
    let addresses = format!("listen = '127.0.0.1:0'\nadmin = '127.0.0.1:0'\nupstream = '{upstream}'");
    std::fs::write(&file, format!("{addresses}\naccess_log = {log:?}\n{SETTINGS}")).unwrap();
    // The rig opens the log at once, and the proxy a moment later.
    std::fs::write(&log, "").unwrap();
    let (proxy, admin) = truetail::fuzzing::start_proxy(file);
    Rig::new(proxy, admin, &log, witness).await
}
