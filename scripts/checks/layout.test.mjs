// The pages as people use them: on a phone, on paper, and while they refresh under the reader's hands.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";

import { open, output, shoot } from "./browser.mjs";
import * as rig from "./rig.mjs";

const SLOW = "GET /users/{id}/orders";
const PHONE = { viewport: { width: 390, height: 800 } };
const ROUTES = Array.from({ length: 14 }, (_, index) => `page${String.fromCharCode(97 + index)}`);
const settings = ROUTES.map((name) => `[[route]]\nname = "${name}"\npath = "/${name}"`).join("\n");

const service = await rig.startService();
const proxy = await rig.startProxy(service, "--config", rig.write("settings.toml", settings));
const live = `http://${proxy.admin}/`;

function visit(chance) {
  const id = Math.floor(chance * 1e7);
  const headers = { traceparent: `00-${id.toString(16).padStart(32, "a")}-00f067aa0ba902b7-01`, "x-request-id": `<b>${id}</b>` };
  if (chance < 0.05) return rig.get(proxy, `/users/${id}/orders?ms=${600 + 6000 * chance}`, headers);
  if (chance < 0.08) return rig.get(proxy, `/organisations/${id}/warehouses/${id}/stock-movements/${id}/export?status=500`, headers);
  if (chance < 0.5) return rig.get(proxy, `/users/${id}?ms=${50 * chance}`);
  return rig.get(proxy, `/${ROUTES[id % ROUTES.length]}?ms=${9 * chance}`);
}
await rig.load(150, 6, visit);
// Among so many unfamiliar words, each is shown only once 50 requests have shared it.
for (let round = 0; round < 35; round++) await Promise.all(ROUTES.map((name) => rig.get(proxy, `/${name}`)));
const snapshot = rig.write("snapshot.json", await (await fetch(`${live}api/v1/snapshot`)).text());
const report = `file://${rig.write("report.html", await output(rig.truetail, "report", snapshot, "--baseline", snapshot, "--format=html"))}`;
const rampArguments = [`http://${proxy.listen}/?ms=20`, "--rates=20,50", "--hold=1s", `--admin=${proxy.admin}`, "--format=html"];
const ramp = `file://${rig.write("ramp.html", await output(rig.truetail, "ramp", ...rampArguments))}`;

/** Waits for two refreshes that bring new figures. */
const refreshes = () => rig.load(100, 5, visit);
const names = (page, place) => page.locator(`#${place} tbody td:first-child`).allInnerTexts();

/** The cells and charts that reach past the window, or past a box that clips them. */
const cutOff = (page) =>
  page.evaluate(() => {
    const edge = (node) => Math.min(document.documentElement.clientWidth, (node.closest(".table") ?? document.body).getBoundingClientRect().right);
    const isCut = (node) => node.getBoundingClientRect().right > edge(node) + 1;
    return [...document.querySelectorAll("td, th, p, li, dd, canvas, select")].filter(isCut).map((node) => node.outerHTML.slice(0, 80));
  });

/** The texts whose contrast is below 4.5 to 1, by WCAG's formula. A canvas mixes the backgrounds. */
const faint = (page) =>
  page.evaluate(() => {
    const canvas = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
    const luminance = (colours) => {
      for (const fillStyle of ["white", ...colours]) Object.assign(canvas, { fillStyle }).fillRect(0, 0, 1, 1);
      const linear = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => ((byte / 255 + 0.055) / 1.055) ** 2.4);
      return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05;
    };
    const backgrounds = (node) => (node ? [...backgrounds(node.parentElement), getComputedStyle(node).backgroundColor] : []);
    const hasText = (node) => node.checkVisibility() && [...node.childNodes].some((child) => child.nodeType === Node.TEXT_NODE && child.data.trim());
    const isFaint = (node) => {
      const ratio = luminance(backgrounds(node)) / luminance([...backgrounds(node), getComputedStyle(node).color]);
      return Math.max(ratio, 1 / ratio) < 4.5;
    };
    return [...document.querySelectorAll("body *")].filter(hasText).filter(isFaint).map((node) => node.outerHTML.slice(0, 80));
  });

test("endpoints come worst first, sort, and open their views; no table is cut silently", async (context) => {
  const page = await open(context, `${live}#window=5m`);
  await page.locator("#endpoints a").first().waitFor();
  assert.equal((await names(page, "endpoints"))[0], SLOW);
  assert.equal((await names(page, "routes")).length, ROUTES.length + 1);
  assert.match(await page.locator("#slowest").innerText(), /trace a+\w+, request <b>\d+<\/b>[^]*the first 10 of \d+/);
  assert.match(await page.locator("#views").innerText(), /is "unserved" if[^]*Honest is/);
  await shoot(page, "endpoints");

  await page.locator("#endpoints").getByRole("button", { name: "requests" }).click();
  await refreshes();
  assert.equal((await names(page, "endpoints"))[0], "GET /users/{id}");
  await page.locator("#endpoints tr", { hasText: SLOW }).locator("td").nth(2).click();
  await page.locator("#verdict", { hasText: `${SLOW} misses its objective` }).waitFor();
  assert.deepEqual([...new Set(await names(page, "slowest"))], [SLOW]);
  await shoot(page, "endpoint");

  await page.goto(`${live}#route=nowhere`);
  await page.getByText('There is no route "nowhere"').waitFor();
});

test("a refresh keeps scroll, focus and selection, and a chart under the pointer follows", async (context) => {
  const page = await open(context, live);
  await page.locator("#endpoints a", { hasText: "/pagec" }).focus();
  await page.locator("#outcomes td").first().evaluate((cell) => getSelection().selectAllChildren(cell.closest("table")));
  await page.locator("#endpoints a", { hasText: "/pagec" }).evaluate((link) => (link.closest(".listing").scrollTop = 40));
  const state = () =>
    page.evaluate(() => [document.activeElement.textContent, `${getSelection()}`, document.querySelector("#endpoints .listing").scrollTop, scrollY > 0]);
  await page.locator("#curve").hover();
  const picture = () => page.locator("#curve canvas").evaluate((canvas) => canvas.toDataURL());
  const before = await state();
  const drawn = await picture();
  await refreshes();
  assert.deepEqual(await state(), before);
  assert.ok(before[0] === "GET /pagec" && before[1].includes("ok") && before[2] === 40, `${before}`);
  assert.notEqual(await picture(), drawn);

  const slowest = () => page.evaluate('Math.max(...drawn.get(document.getElementById("curve")).chart.lines.flatMap((line) => line.values))');
  await page.evaluate(() => (location.hash = "route=pagea"));
  await rig.eventually("the route's chart", async () => (await slowest()) < 30, 10);
  await page.goBack();
  await rig.eventually("all routes' chart", async () => (await slowest()) > 30, 10);
});

test("on a phone nothing needs scrolling sideways, and the verdict and the first finding are on the first screen", async (context) => {
  const page = await open(context, live, PHONE);
  await page.locator("#endpoints a").first().waitFor();
  for (const part of [page.locator("#verdict"), page.locator("#findings h3").first()]) {
    const { y, height } = await part.boundingBox();
    assert.ok(y + height < PHONE.viewport.height);
  }
  await shoot(page, "phone");
  assert.deepEqual(await cutOff(page), []);
  const saved = await open(context, report, PHONE);
  await shoot(saved, "phone-report");
  assert.deepEqual(await cutOff(saved), []);
});

test("all text has a contrast of 4.5 to 1, and times are in UTC wherever the reader is", async (context) => {
  for (const colorScheme of ["light", "dark"]) {
    for (const url of [live, `${live}#route=pagea`, report]) {
      const page = await open(context, url, { colorScheme, timezoneId: "Asia/Tokyo" });
      await page.locator(".listing").first().waitFor();
      assert.deepEqual(await faint(page), []);
      assert.equal(await page.evaluate("formats.clock(3600)"), "01:00:00");
    }
  }
});

test("on A4 and Letter nothing is cut off", async (context) => {
  for (const [name, url] of Object.entries({ report, ramp })) {
    const page = await open(context, url);
    assert.match(await page.locator("footer").innerText(), /Written at .* UTC/);
    // These are the widths in pixels that are left between margins of 2 cm.
    for (const [format, width] of Object.entries({ A4: 642, Letter: 664 })) {
      await page.pdf({ format, path: join(rig.root, `target/screenshots/${name}-${format}.pdf`) });
      await page.setViewportSize({ width, height: 900 });
      await page.emulateMedia({ media: "print" });
      await rig.sleep(200);
      assert.deepEqual(await cutOff(page), []);
      await page.emulateMedia({ media: null });
    }
  }
});
