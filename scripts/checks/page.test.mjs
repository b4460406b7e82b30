// The live page and the HTML reports in a real browser, and a file of real k6.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { open, output, shoot } from "./browser.mjs";
import * as rig from "./rig.mjs";

const HOSTILE = `<img src=x onerror="document.title='run'"> & "a"`;
const settings = `objective = "250ms"
[[route]]\nname = "search"\npath = "/search"
[[route]]\nname = "checkout"\npath = "/checkout"
[[route]]\nname = ${JSON.stringify(HOSTILE)}\npath = "/odd"`;

const service = await rig.startService(4);
const proxy = await rig.startProxy(service, "--config", rig.write("settings.toml", settings));

test("the live page goes from no traffic, to an estimate and charts, to unreachable", async (context) => {
  const page = await open(context, `http://${proxy.admin}/`);
  await page.getByText("No traffic yet").waitFor();
  await page.getByText(`Send requests to http://${proxy.listen}`).waitFor();
  await shoot(page, "empty");
  const traffic = rig.load(125, 34, (chance) => rig.get(proxy, `/${chance < 0.8 ? "search" : "checkout"}?ms=${15 + 30 * ((chance * 97) % 1)}`));
  await page.getByText("acts like").waitFor({ timeout: 32_000 });
  assert.match(await page.locator("#estimate").innerText(), /acts like \d workers/);
  assert.equal(await page.locator("canvas").count(), 3);
  await rig.sleep(6000);
  await shoot(page, "light");
  await page.emulateMedia({ colorScheme: "dark" });
  await shoot(page, "dark");
  await traffic;

  rig.get(proxy, "/odd?ms=600000");
  await page.locator("#route").selectOption(HOSTILE);
  await page.getByRole("button", { name: "10s" }).click();
  await page.locator('button[aria-pressed="true"]', { hasText: "10s" }).waitFor();
  await page.locator("#verdict", { hasText: HOSTILE }).waitFor();
  assert.ok((await page.locator("#oldest").innerText()).includes("upstream"));
  assert.deepEqual([await page.locator("img").count(), await page.title()], [0, "Unwell · truetail"]);

  const report = rig.write("report.html", await output(rig.truetail, "report", proxy.admin, "--format=html"));
  await rig.stop(proxy.child);
  await page.getByText("The proxy is unreachable").waitFor();
  assert.equal(await page.title(), "Unreachable · truetail");
  await shoot(page, "unreachable");

  const saved = await open(context, `file://${report}`);
  assert.deepEqual([await saved.locator("canvas").count(), await saved.locator("img").count()], [3, 0]);
  await shoot(saved, "report");
});

test("the banner is not green while the service is down, or while two callers hang", async (context) => {
  const banner = (page, hasText) => page.locator("#verdict", { hasText }).waitFor({ timeout: 15_000 });
  const colour = (page) => page.locator("#verdict .verdict").evaluate((node) => node.ownerDocument.defaultView.getComputedStyle(node).color);
  const frozen = await rig.startProxy(await rig.startService());
  const page = await open(context, `http://${frozen.admin}/`);
  await rig.load(300, 2, () => rig.get(frozen, "/"));
  await banner(page, "is met");
  const green = await colour(page);

  for (let callers = 0; callers < 2; callers++) rig.get(frozen, "/?ms=600000");
  await banner(page, "has answered nobody");
  assert.notEqual(await colour(page), green);
  await shoot(page, "hang");

  const dead = await open(context, `http://${(await rig.startProxy(await rig.freePort())).admin}/`);
  await banner(dead, "The service is down");
  await dead.getByText("is unreachable. Start it").waitFor();
  assert.equal(await colour(dead), await colour(page));
});

test("an incident leads the page, which fits a phone, keeps the focus and copies an id", async (context) => {
  const long = `[[route]]\nname = "${"a_very_long_name_".repeat(11)}"\npath = "/long"`;
  const shop = await rig.startProxy(await rig.startShop(40), "--config", rig.write("long.toml", long));
  const page = await open(context, `http://${shop.admin}/`);
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await page.getByText("knows nothing from before").waitFor();
  await rig.get(shop, "/long?status=500", { "x-request-id": "copy-me" });
  await rig.load(30, 8, () => rig.get(shop, "/orders?ms=10"));
  const traffic = rig.load(30, 16, () => rig.get(shop, "/orders?ms=700"));
  await page.locator("#verdict .bad", { hasText: "GET /orders is slow: slower calls to port-" }).waitFor({ timeout: 15_000 });
  assert.match(await page.locator("#findings .bad h3").innerText(), /^Going on/);
  assert.equal(await page.title(), "Unwell · truetail");

  const id = page.locator("#failures .copy");
  await id.click();
  assert.equal(await page.evaluate("navigator.clipboard.readText()"), "copy-me");
  await rig.sleep(2500);
  assert.equal(await page.evaluate("document.activeElement.textContent"), "copy-me");
  await shoot(page, "incident");
  await page.locator("#verdict .verdict").selectText();
  await page.getByText("Updates are paused").waitFor();

  await page.setViewportSize({ width: 375, height: 700 });
  await rig.sleep(500);
  assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 375);
  await shoot(page, "incident-phone");
  await traffic;
});

test("a ramp's HTML plots latency and throughput", async (context) => {
  const url = `http://127.0.0.1:${await rig.startService(2)}/?ms=20`;
  const html = await output(rig.truetail, "ramp", url, "--rates=20,50,80,150", "--hold=2s", "--format=html");
  const page = await open(context, `file://${rig.write("ramp.html", html)}`);
  assert.equal(await page.locator("canvas").count(), 2);
  await shoot(page, "ramp");
});

test("a report on k6's output has the percentiles of its sorted samples", async () => {
  const url = `http://127.0.0.1:${await rig.startService()}/?ms=`;
  const script = rig.write("k6.js", `import http from "k6/http"; export default () => { http.get("${url}" + (5 + __ITER)); };`);
  const file = join(rig.folder, "k6.json");
  await output("k6", "run", "--quiet", "--no-usage-report", "--address=127.0.0.1:0", "--vus=10", "--iterations=400", `--out=json=${file}`, script);
  const points = readFileSync(file, "utf8").trim().split("\n").map((line) => JSON.parse(line));
  const times = points.filter((each) => each.type === "Point" && each.metric === "http_req_duration").map((each) => each.data.value / 1e3);
  const { count, served } = JSON.parse(await output(rig.truetail, "report", file, "--format=json"));
  assert.equal(count, 400);
  for (const share of [50, 95, 99, 100]) {
    const truth = rig.percentile(times, share / 100);
    assert.ok(Math.abs(served[share] - truth) <= 0.001 * truth + 1e-6, `p${share}`);
  }
});

test("under a name that is not loopback's, the page asks for the token before it shows endpoints", async (context) => {
  const guarded = await rig.startProxy(service, "--admin-token=sesame");
  await Promise.all(Array.from({ length: 9 }, () => rig.get(guarded, "/patients/records")));
  // Chromium takes every name below localhost for loopback, and truetail does not.
  const page = await open(context, `http://elsewhere.localhost:${guarded.admin.split(":")[1]}/`);
  const offer = async (token) => {
    await page.getByLabel("Admin token").fill(token);
    await page.getByRole("button", { name: "Show" }).click();
  };
  await page.locator("#endpoints").getByText("Give the admin_token").waitFor();
  await shoot(page, "withheld");
  await offer("wrong");
  await page.locator("#endpoints").getByText("the admin_token is wrong").waitFor();
  assert.doesNotMatch(await page.content(), /patients/);
  await offer("sesame");
  await page.locator("#endpoints").getByText("/patients/records").waitFor();
  assert.equal(await page.getByLabel("Admin token").isVisible(), false);
});
