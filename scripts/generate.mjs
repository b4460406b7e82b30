#!/usr/bin/env node
// Writes the dashboards and the PrometheusRule from their sources. With --check it only compares.

import { readFileSync, writeFileSync } from "node:fs";

import overview from "./dashboards/overview.mjs";
import saturation from "./dashboards/saturation.mjs";

const root = new URL("..", import.meta.url);
const rules = readFileSync(new URL("config/prometheus/rules.yml", root), "utf8");

const files = {
  "dashboards/overview.json": `${JSON.stringify(overview, null, 2)}\n`,
  "dashboards/saturation.json": `${JSON.stringify(saturation, null, 2)}\n`,
  "deploy/kubernetes/monitoring/prometheus-rule.yaml": `# Made from config/prometheus/rules.yml by scripts/generate.mjs.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: truetail
spec:
${rules.slice(rules.indexOf("groups:")).replace(/^(?=.)/gm, "  ")}`,
};

for (const [name, text] of Object.entries(files)) {
  if (!process.argv.includes("--check")) {
    writeFileSync(new URL(name, root), text);
  } else if (readFileSync(new URL(name, root), "utf8") !== text) {
    console.error(`${name} differs from its source; run scripts/generate.mjs`);
    process.exitCode = 1;
  }
}
