// The example's routes and inhibit rules in Debian's Alertmanager: one incident is one page.

import assert from "node:assert/strict";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";

import YAML from "yaml";

import * as rig from "./rig.mjs";

const notifications = [];
const receiver = await rig.serve(async (request, response) => {
  notifications.push(JSON.parse(await text(request)));
  response.end();
});
const config = YAML.parse(rig.read("config/prometheus/alertmanager.yml"));
config.route.group_wait = "2s";
for (const each of config.receivers) each.webhook_configs = [{ url: `http://127.0.0.1:${receiver}/` }];
const address = `127.0.0.1:${await rig.freePort()}`;
rig.start(rig.debian("bookworm", "prometheus-alertmanager"), [
  `--config.file=${rig.write("alertmanager.yml", YAML.stringify(config))}`,
  `--storage.path=${join(rig.folder, "alertmanager")}`,
  `--web.listen-address=${address}`,
  "--cluster.listen-address=",
]);
await rig.eventually("Alertmanager's start", async () => (await fetch(`http://${address}/-/ready`)).ok);

const critical = (name, labels) => ({ alertname: `Truetail${name}`, severity: "critical", ...labels });
const warning = (name, labels) => ({ ...critical(name, labels), severity: "warning" });
const route = "default";
const instance = "a";
const symptoms = [critical("RequestsFailing", { route }), critical("BudgetBurnFast", { route }), warning("HonestP99High", { route })];

// Each incident has the alerts that fire, and those of them that reach a person.
const incidents = {
  dead: [[critical("ServiceDown", { instance }), critical("CrashLooping", { instance }), ...symptoms], ["pager ServiceDown"]],
  looping: [[critical("CrashLooping", { instance }), ...symptoms], ["pager CrashLooping"]],
  hung: [[critical("RequestsHanging", { instance, route }), critical("ServiceFrozen", { instance }), ...symptoms], ["pager RequestsHanging"]],
  failing: [symptoms, ["pager RequestsFailing"]],
  "failing beside one dead instance": [[warning("ServiceDown", { instance }), ...symptoms], ["pager RequestsFailing", "tickets ServiceDown"]],
};

test("each incident pages once, with its cause", async () => {
  const alerts = Object.entries(incidents).flatMap(([job, [firing]]) => firing.map((labels) => ({ labels: { ...labels, job } })));
  const headers = { "Content-Type": "application/json" };
  assert.ok((await fetch(`http://${address}/api/v2/alerts`, { method: "POST", headers, body: JSON.stringify(alerts) })).ok);
  await rig.eventually("the notifications", () => notifications.length >= 6, 20);
  await rig.sleep(1000);
  for (const [job, [, expected]] of Object.entries(incidents)) {
    const sent = notifications.filter((each) => each.groupLabels.job === job);
    const shown = sent.map((each) => `${each.receiver} ${each.alerts.map(({ labels }) => labels.alertname.replace("Truetail", ""))}`);
    assert.deepEqual(shown.toSorted(), expected, job);
  }
});
