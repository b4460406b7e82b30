// The rules by themselves, on series that promtool makes up.

import assert from "node:assert/strict";
import { test } from "node:test";

import YAML from "yaml";

import * as rig from "./rig.mjs";

const UNIT_TESTS = ["config/prometheus/rules-test.yml", "config/prometheus/pages-test.yml"];
const rules = YAML.parse(rig.read("config/prometheus/rules.yml")).groups.flatMap((group) => group.rules);

test("the rules pass their unit tests in both versions, and the example settings are valid", () => {
  for (const suite of ["bookworm", "sid"]) {
    rig.run(rig.debian(suite, "promtool"), ["test", "rules", ...UNIT_TESTS]);
  }
  // Debian's promtool is older than that key.
  const settings = rig.read("config/prometheus/prometheus.yml").replace(/ *scrape_native_histograms: true\n/, "");
  rig.write("rules.yml", rig.read("config/prometheus/rules.yml"));
  rig.run(rig.debian("sid", "promtool"), ["check", "config", rig.write("prometheus.yml", settings)]);
});

test("each alert has a severity, a summary, a section in the runbook, and a unit test in which it fires", () => {
  for (const { alert, labels, annotations } of rules.filter((rule) => rule.alert)) {
    assert.ok(["critical", "warning"].includes(labels.severity) && annotations.summary, alert);
    assert.equal(annotations.runbook, `docs/runbook.md#${alert.toLowerCase()}`);
    assert.ok(annotations.runbook_url.includes(`#${alert.toLowerCase()}{{`), alert);
    assert.ok(rig.read("docs/runbook.md").includes(`\n## ${alert}\n`), alert);
    assert.ok(UNIT_TESTS.some((file) => rig.read(file).includes(`alertname="${alert}"`)), alert);
  }
});
