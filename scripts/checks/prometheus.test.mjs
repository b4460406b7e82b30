// Two proxies with very different traffic, scraped by real Prometheus servers and by VictoriaMetrics.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";

import YAML from "yaml";

import * as rig from "./rig.mjs";

const TRACE = "0af7651916cd43dd8448eb211c80319c";
const STREAM = "/?ms=30&type=text/event-stream";
const rules = YAML.parse(rig.read("config/prometheus/rules.yml")).groups.flatMap((group) => group.rules);

/** Resolves once the server has scraped every proxy. */
async function connect(name, address, jobs) {
  const ask = async (path, query) => {
    const reply = await (await fetch(`http://${address}/api/v1/${path}?${new URLSearchParams({ query })}`)).json();
    assert.equal(reply.status, "success", `${name}: ${query}: ${reply.error}`);
    return reply.data;
  };
  const series = async (query) => (await ask("query", query)).result;
  const value = async (query) => Number((await series(query))[0]?.value[1]);
  await rig.eventually(`${name} scrapes`, async () => (await value("sum(up)")) === Object.values(jobs).flat().length);
  return { name, ask, series, value };
}

async function startVictoriaMetrics(jobs) {
  const scrape_configs = Object.entries(jobs).map(([job_name, proxies]) => ({
    job_name,
    static_configs: [{ targets: proxies.map((proxy) => proxy.admin) }],
  }));
  const address = `127.0.0.1:${await rig.freePort()}`;
  rig.start(rig.debian("bookworm", "victoria-metrics"), [
    `-promscrape.config=${rig.write("victoria.yml", YAML.stringify({ global: { scrape_interval: "1s" }, scrape_configs }))}`,
    `-storageDataPath=${join(rig.folder, "victoria")}`,
    `-httpListenAddr=${address}`,
    "-search.latencyOffset=1s",
  ]);
  return connect("VictoriaMetrics", address, jobs);
}

async function startPrometheus(name, suite, forms, jobs) {
  const config = YAML.parse(rig.read("config/prometheus/prometheus.yml"));
  const [example] = config.scrape_configs;
  // Debian has no version that knows this key, and the older ones take a flag in its place.
  assert.equal(example.scrape_native_histograms, true);
  delete example.scrape_native_histograms;
  if (suite === "bookworm") delete example.always_scrape_classic_histograms;
  config.global = { scrape_interval: "2s", evaluation_interval: "2s" };
  config.rule_files = [join(rig.root, "config/prometheus/rules.yml")];
  config.scrape_configs = Object.entries(jobs).map(([job_name, proxies]) => ({
    ...example,
    job_name,
    static_configs: [{ ...example.static_configs[0], targets: proxies.map((proxy) => proxy.admin) }],
  }));
  const address = `127.0.0.1:${await rig.freePort()}`;
  rig.start(rig.debian(suite, "prometheus"), [
    `--config.file=${rig.write(`${name}.yml`, YAML.stringify(config))}`,
    `--storage.tsdb.path=${join(rig.folder, name)}`,
    `--web.listen-address=${address}`,
    `--enable-feature=exemplar-storage${forms.includes("native") ? ",native-histograms" : ""}`,
  ]);
  return { forms, ...(await connect(name, address, jobs)) };
}

const fast = await rig.startProxy(await rig.startShop(3), "--max-concurrency=100");
const guarded = ["--max-concurrency=auto", "--dry-run", "--max-memory=500MiB"];
const slow = await rig.startProxy(await rig.startService(), ...guarded);
const native = await rig.startProxy(await rig.startService(), "--classic-buckets=false");
const lean = await rig.startProxy(await rig.startShop(3), "--max-concurrency=100", "--series=lean");
const idle = await rig.startProxy(await rig.startService(), ...guarded, "--series=lean");
const jobs = { shop: [fast, slow], native: [native], lean: [lean, idle] };
const victoria = await startVictoriaMetrics(jobs);
const servers = await Promise.all([
  startPrometheus("2.42 classic", "bookworm", ["classic"], jobs),
  startPrometheus("2.42 native", "bookworm", ["native"], jobs),
  startPrometheus("3.x", "sid", ["classic", "native"], jobs),
]);
const traced = { traceparent: `00-${TRACE}-b7ad6b7169203331-01` };
const [fastTimes, slowTimes] = await Promise.all([
  rig.load(65, 26, (chance) => rig.get(fast, chance > 0.9 ? STREAM : "/?ms=30", traced)),
  rig.load(4, 24, (chance) => rig.get(slow, `/?ms=${1500 + 2000 * chance}`)),
  rig.load(2, 20, () => rig.get(native, "/?ms=100")),
  rig.load(66, 26, (chance) => rig.get(lean, chance < 0.02 ? "/?status=429" : chance > 0.9 ? STREAM : "/?ms=30")),
  rig.load(1, 20, () => rig.get(fast, "/?status=429")),
]);
await rig.sleep(6000);

test("the fleet's p99 is that of the pooled samples, and the average of two p99s is not", async (context) => {
  const truth = rig.percentile([...fastTimes, ...slowTimes], 0.99);
  for (const { name, value } of servers.filter((server) => server.forms.includes("native"))) {
    const p99 = (by) => `histogram_quantile(0.99, sum by (${by}) (truetail_honest_duration_seconds{job="shop"}))`;
    const [merged, averaged] = [await value(p99("")), await value(`avg(${p99("instance")})`)];
    context.diagnostic(`${name}: clients ${truth.toFixed(3)} s, merged ${merged.toFixed(3)} s, averaged ${averaged.toFixed(3)} s`);
    assert.ok(Math.abs(merged / truth - 1) <= 0.025 && Math.abs(averaged / truth - 1) > 0.025);
    const count = await value('histogram_count(sum(truetail_honest_duration_seconds{job="shop"}))');
    assert.equal(count, fastTimes.length + slowTimes.length);
  }
});

test("without classic buckets the native ones still give percentiles", async () => {
  for (const { forms, series, value } of servers) {
    assert.deepEqual(await series('truetail_honest_duration_seconds_bucket{job="native", le!="+Inf"}'), []);
    if (forms.includes("native")) assert.ok((await value('job:truetail_honest_duration_seconds:p99_5m{job="native"}')) >= 0.097);
  }
});

test("no scrape failed, and no counter went down", async () => {
  for (const { name, value } of servers) {
    assert.equal(await value("min(min_over_time(up[5m]))"), 1, name);
    const counters = ["objective_requests_total", "pool_active_seconds_total", "phase_seconds_total"];
    for (const counter of counters) assert.equal(await value(`sum(resets(truetail_${counter}[5m]))`), 0, name);
  }
});

test("an exemplar leads to the trace", async () => {
  for (const { name, forms, ask } of servers.filter((server) => server.forms.includes("classic"))) {
    for (const metric of forms.map((form) => `truetail_honest_duration_seconds${form === "classic" ? "_bucket" : ""}`)) {
      assert.equal((await ask("query_exemplars", metric))[0]?.exemplars[0].labels.trace_id, TRACE, `${name}: ${metric}`);
    }
  }
});

function dashboardQueries(job) {
  const variables = { __rate_interval: "1m", __range: "5m", job, namespace: ".*", route: ".*" };
  const panels = ["overview", "saturation"].flatMap((name) => JSON.parse(rig.read(`dashboards/${name}.json`)).panels);
  return panels.flatMap((panel) => panel.targets.map(({ expr }) => expr.replace(/\$(\w+)/g, (_, key) => variables[key])));
}

/** Only a service under a CPU quota has this series, and we cannot set one. */
const needsQuota = (query) => query.includes("service_cpu_throttled");

test("VictoriaMetrics takes every rule, and has data for every dashboard query", async () => {
  for (const { expr } of rules) await victoria.series(expr);
  for (const query of ["shop", "lean"].flatMap(dashboardQueries)) {
    assert.ok((await victoria.series(query)).length > 0 || needsQuota(query), query);
  }
});

for (const job of ["shop", "lean"]) test(`every recording rule and dashboard query has data for ${job}`, async () => {
  const queries = dashboardQueries(job);
  for (const { name, forms, series } of servers) {
    // These are empty until failures explain a route's misses, or an instance is not up. promtool's tests fill them.
    const needTrouble = ["job_route_reason:truetail_misses:top5m", "instance:truetail_starting:bool", "instance:truetail_down:bool"];
    const applies = ({ record }) => record && !needTrouble.includes(record) && (forms.includes("classic") || !record.includes("_bucket:"));
    const records = rules.filter(applies).map(({ record }) => `${record}{job="${job}"}`);
    for (const query of [...records, ...queries]) {
      const found = await series(query);
      const hasData = found.some((each) => each.histogram || Number.isFinite(Number(each.value[1])));
      assert.ok(hasData || needsQuota(query), `${name}: ${query}`);
    }
  }
  assert.ok(queries.every((query) => !/avg|window_duration/.test(query)));
});

test("the queries of the runbook and the how-to pages are valid", async () => {
  const pages = ["runbook", "how-to/page", "how-to/autoscale"].map((page) => rig.read(`docs/${page}.md`));
  const queries = [...pages.join("").matchAll(/```promql\n([^`]+)```/g)].flatMap(([, block]) => block.split("\n\n"));
  assert.ok(queries.length >= 5);
  const exported = await (await fetch(`http://${fast.admin}/metrics`)).text();
  for (const query of queries) {
    await servers[0].series(query);
    for (const [name] of query.matchAll(/(?<!:)\btruetail_\w+/g)) assert.ok(exported.includes(name), name);
  }
});

test("a hung service makes its alert's expression true while it still hangs", async () => {
  const { expr } = rules.find((rule) => rule.alert === "TruetailRequestsHanging");
  for (const { series } of servers) assert.deepEqual(await series(expr), []);
  let ended = 0;
  for (let count = 0; count < 300; count++) rig.get(slow, "/?ms=600000").then(() => ended++);
  for (const { name, series } of servers) {
    await rig.eventually(name, async () => (await series(expr))[0]?.metric.instance === slow.admin, 15);
  }
  assert.equal(ended, 0);
});
