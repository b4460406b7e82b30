//! CPU time for each request, from the scheduler's own account of each proxy.

use crate::rig::{self, Front, Rig, Server, alternate, h2load, wrk};

/// `load` gives the number of requests that it made.
pub fn each(server: &Server, load: impl Fn(u16) -> f64) -> f64 {
    let before = server.cpu_seconds();
    let requests = load(server.port);
    (server.cpu_seconds() - before) / requests
}

/// Gives truetail's peak memory.
fn compare(what: &str, front: Front, load: impl Fn(u16) -> f64) -> f64 {
    let rig = if front == Front::Grpc { Rig::for_grpc() } else { Rig::new() };
    let proxies = rig.proxies(front);
    rig::against_the_better_peer(
        &format!("CPU a request, {what}"),
        &alternate(&proxies, |server| each(server, &load)),
    );
    proxies[0].peak_mib()
}

pub fn http1() {
    let peak = compare("HTTP/1.1", Front::Http1, |port| wrk(&format!("-c64 -d1s http://127.0.0.1:{port}/a")));
    println!("Peak memory at 64 connections: {peak:.1} MiB");
}

/// 5,000 different paths, which belong to 40 endpoints.
const VARIED_PATHS: &str = "local all, at = {}, 0
    local shapes = {'/api/v1/%s/%d', '/api/v1/%s/%d/items?page=2', '/%s/3f2b8c1e-9a7d-4c55-b1e0-%012x', '/api/v1/%s/search?q=%d'}
    local kinds = {'users', 'orders', 'carts', 'products', 'reviews', 'invoices', 'teams', 'files', 'tickets', 'events'}
    init = function()
      for i = 1, 5000 do
        all[i] = wrk.format('GET', shapes[math.random(4)]:format(kinds[math.random(10)], math.random(999999)))
      end
    end
    request = function() at = at % 5000 + 1; return all[at] end";

/// With `Host` these are a browser's 15 headers, and its cookie.
const BROWSER: &str = "for name, value in pairs({
      ['Connection'] = 'keep-alive', ['Cache-Control'] = 'max-age=0', ['Upgrade-Insecure-Requests'] = '1',
      ['sec-ch-ua'] = '\"Chromium\";v=\"140\", \"Not=A?Brand\";v=\"24\"', ['sec-ch-ua-mobile'] = '?0', ['sec-ch-ua-platform'] = '\"Linux\"',
      ['User-Agent'] = 'Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36',
      ['Accept'] = 'text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,*/*;q=0.8',
      ['Sec-Fetch-Site'] = 'same-origin', ['Sec-Fetch-Mode'] = 'navigate', ['Sec-Fetch-Dest'] = 'document',
      ['Referer'] = 'https://shop.example.com/products', ['Accept-Encoding'] = 'gzip, deflate, br, zstd',
      ['Accept-Language'] = 'en-GB,en;q=0.9', ['Cookie'] = 'session=' .. ('0123456789abcdef'):rep(16) .. '; theme=dark',
    }) do wrk.headers[name] = value end";

pub fn browser() {
    let rig = Rig::new();
    let script = rig.write("browser.lua", &format!("{BROWSER}\n{VARIED_PATHS}"));
    compare("a browser's headers and varied paths", Front::Http1, |port| {
        wrk(&format!("-c64 -d1s -s {script} http://127.0.0.1:{port}/"))
    });
}

/// What single features add to the default.
pub fn features() {
    let rig = Rig::new();
    let script = rig.write("paths.lua", VARIED_PATHS);
    let load = |port: u16| wrk(&format!("-c64 -d1s -s {script} http://127.0.0.1:{port}/"));
    let proxies =
        ["", "endpoints = false", "max_concurrency = 'auto'"].map(|settings| rig.truetail(settings));
    let [default, without_endpoints, auto] = alternate(&proxies, |server| each(server, load));
    println!(
        "CPU a request, varied paths: {} of that without endpoints",
        rig::ratio(&default, &without_endpoints)
    );
    println!("CPU a request, an automatic limit: {} of the default", rig::ratio(&auto, &default));
}

pub fn routes() {
    let rig = Rig::new();
    let (script, settings) =
        (rig.round_the_routes(100), format!("max_concurrency = 128\n{}", rig::routes(100)));
    let load = |port: u16| wrk(&format!("-c64 -d1s {script} http://127.0.0.1:{port}/"));
    let [routed, plain] =
        alternate(&[rig.truetail(&settings), rig.truetail("")], |server| each(server, load));
    println!("CPU a request, 100 routes and a limit: {} of the default", rig::ratio(&routed, &plain));
}

pub fn http2() {
    compare("HTTP/2", Front::Http2, |port| h2load(40_000, &format!("-c8 -m8 http://127.0.0.1:{port}/a")));
}

pub fn grpc() {
    let rig = Rig::new();
    let message = rig.write("message", "\0\0\0\0\x05hello");
    let call = format!("-c8 -m8 -d {message} -H content-type:application/grpc -H te:trailers");
    compare("gRPC", Front::Grpc, |port| {
        h2load(30_000, &format!("{call} http://127.0.0.1:{port}/bench.Service/Call"))
    });
}

pub fn tls() {
    compare("TLS", Front::Tls, |port| wrk(&format!("-c64 -d1s https://127.0.0.1:{port}/a")));
}

pub fn new_connections() {
    let script = Rig::new();
    let close = script.write("close.lua", "wrk.headers['Connection'] = 'close'");
    compare("a new connection for each", Front::Http1, |port| {
        wrk(&format!("-c64 -d1s -s {close} http://127.0.0.1:{port}/a"))
    });
}

pub fn large_bodies() {
    let peak = compare("1 MiB bodies", Front::Http1, |port| {
        wrk(&format!("-c64 -d1s http://127.0.0.1:{port}/large"))
    });
    println!("Peak memory with 64 of those at once: {peak:.1} MiB");
}
