// A proxy pushes to a real receiver of OTLP.

import assert from "node:assert/strict";
import { once } from "node:events";
import { join } from "node:path";
import { test } from "node:test";

import * as rig from "./rig.mjs";

/** The default native buckets are 2.2% wide, and the client's own clock has a little more. */
const TOLERANCE = 0.04;

test("VictoriaMetrics has the client's count and p99 from the last push", async () => {
  const address = `127.0.0.1:${await rig.freePort()}`;
  rig.start(rig.debian("sid", "victoria-metrics"), [
    `-storageDataPath=${join(rig.folder, "pushed")}`,
    `-httpListenAddr=${address}`,
    "-search.latencyOffset=1s",
    "-search.disableCache",
    "-opentelemetry.usePrometheusNaming",
  ]);
  await rig.eventually("its start", async () => (await fetch(`http://${address}/health`)).ok);
  const proxy = await rig.startProxy(await rig.startService(), `--otlp=http://${address}/opentelemetry`);
  const times = await rig.load(100, 5, (chance) => rig.get(proxy, `/?ms=${Math.round(20 + 1500 * chance ** 8)}`));
  proxy.child.kill("SIGTERM");
  await once(proxy.child, "exit");

  const value = async (query) => {
    const reply = await (await fetch(`http://${address}/api/v1/query?${new URLSearchParams({ query })}`)).json();
    return Number(reply.data.result[0]?.value[1]);
  };
  assert.equal(await rig.eventually("the push", () => value("sum(truetail_honest_duration_seconds_count)")), times.length);
  assert.equal(await value("sum(truetail_requests_total)"), times.length);
  const shown = await value("histogram_quantile(0.99, sum by (vmrange) (truetail_honest_duration_seconds_bucket))");
  const seen = rig.percentile(times, 0.99);
  console.log(`${times.length} requests; a p99 of ${shown} s, and the client saw ${seen} s`);
  assert.ok(Math.abs(shown / seen - 1) < TOLERANCE);
});
