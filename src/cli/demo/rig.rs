//! The service, the proxy and the client of a demo, all in this process.

use std::net::SocketAddr;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::spawn_local;

use crate::app::App;
use crate::cli::sources::token_variable;
use crate::cli::terminal::say;
use crate::config::{Config, NamedAddress, Sources};
use crate::diagnose::dataset::Dataset;
use crate::proxy::upstream::client::Client;
use crate::report::sources;
use crate::sys::net;

pub const ANY_PORT: &str = "127.0.0.1:0";

/// Answers each request when the `work` for its path is done. As in most real services, the work goes on if its caller leaves.
pub fn start_service<F>(work: impl Fn(&str) -> F + 'static) -> Result<SocketAddr>
where
    F: Future<Output = Result<()>> + 'static,
{
    let listener = TcpListener::from_std(net::listen(ANY_PORT.parse()?)?)?;
    let address = listener.local_addr()?;
    let work = Rc::new(work);
    let answer = service_fn(move |request: Request<Incoming>| {
        let working = spawn_local(work(request.uri().path()));
        async { working.await?.map(|()| Response::new(Full::new(Bytes::from("ok\n")))) }
    });
    spawn_local(async move {
        while let Ok((stream, _)) = listener.accept().await {
            spawn_local(http1::Builder::new().serve_connection(TokioIo::new(stream), answer.clone()));
        }
    });
    Ok(address)
}

/// Gives the addresses of the traffic port and the admin port.
pub fn start_proxy(
    upstream: SocketAddr,
    flags: &[(&'static str, &str)],
    dependency_names: Vec<NamedAddress>,
) -> Result<(SocketAddr, SocketAddr)> {
    let flags = flags.iter().map(|(key, value)| (*key, (*value).to_owned()));
    let token = token_variable().map(|token| ("admin_token", token));
    let flags = flags.chain([("upstream", upstream.to_string())]).chain(token).collect();
    let mut config = Config::load(&Sources { flags, ..Sources::default() })?;
    config.dependency_names = dependency_names;
    let app = App::bind(config, None)?;
    let (listen, admin) = app.addresses();
    std::thread::Builder::new()
        .name("admin".to_owned())
        .spawn(|| app.run_embedded().inspect_err(|error| say(&format!("{error:#}"))))?;
    let reachable = |address: SocketAddr| {
        if address.ip().is_unspecified() { ([127, 0, 0, 1], address.port()).into() } else { address }
    };
    Ok((reachable(listen), reachable(admin)))
}

/// All that the proxy knows, as `report` would read it.
pub async fn dataset(admin: SocketAddr) -> Result<Dataset> {
    let snapshot = client(admin, "/api/v1/snapshot")?
        .fetch(16 << 20)
        .await
        .context("cannot read the proxy's snapshot")?;
    let mut dataset = Dataset::default();
    sources::read(&mut dataset, "the demo", &snapshot[..], &Default::default())?;
    Ok(dataset)
}

pub fn client(address: SocketAddr, path: &str) -> Result<Client> {
    Client::new(&format!("http://{address}{path}").parse().map_err(|problem: String| anyhow!(problem))?, None)
}
