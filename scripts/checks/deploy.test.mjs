// The files in deploy/ and dashboards/, given to the programs and schemas that will judge them.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import YAML from "yaml";

import * as rig from "./rig.mjs";

const manifests = rig.run("kustomize", ["build", "deploy/kubernetes/example"]);
const several = rig.run("kustomize", ["build", "deploy/kubernetes/several"]);
const parse = (text) => YAML.parseAllDocuments(text).map((document) => document.toJS());
const object = (kind, text = manifests) => parse(text).find((each) => each.kind === kind);

// Helm writes a chart's dependencies into its folder, so it gets a copy.
for (const folder of ["deploy", "config", "dashboards"]) {
  cpSync(join(rig.root, folder), join(rig.folder, folder), { recursive: true, verbatimSymlinks: true });
}
const helm = (...words) => rig.run("helm", words, { cwd: join(rig.folder, "deploy/helm"), env: { ...process.env, HOME: rig.folder } });
helm("dependency", "update", "example");
const shop = helm("template", "shop", "example");
const monitoring = helm("template", "truetail", "truetail-monitoring", "--set=labels.release=stack");

symlinkSync(join(rig.root, "scripts/node_modules"), join(rig.folder, "node_modules"));

/** What `truetail check` says of a pod's sidecar with this file. It must have no complaint. */
function check(pod, settings) {
  const env = Object.fromEntries(pod.initContainers[0].env.map(({ name, value }) => [name, value]));
  const token = pod.initContainers[0].env.find(({ name }) => name === "TRUETAIL_ADMIN_TOKEN");
  assert.deepEqual(token.valueFrom.secretKeyRef, { name: "truetail-admin", key: "token", optional: true });
  const checked = spawnSync(rig.truetail, ["check", rig.write("truetail.toml", settings)], { env, encoding: "utf8" });
  assert.deepEqual([checked.status, checked.stderr], [0, ""]);
  return { env, said: checked.stdout };
}

/** Each value is written out as a literal, so that an unknown key is an error too. */
function typeCheck(imports, typedValues) {
  const json = "type Json<T> = T extends string ? `${T}` : T extends number ? number : T extends object ? { [K in keyof T]?: Json<T[K]> } : T;";
  const lines = typedValues.map(([type, value]) => `(${JSON.stringify(value, null, 1)}) satisfies Json<${type}>;`);
  const flags = ["--noEmit", "--skipLibCheck", "--module", "esnext", "--moduleResolution", "bundler", "--target", "es2022"];
  const file = rig.write("values.ts", [...imports, json, ...lines].join("\n"));
  return spawnSync("tsc", [...flags, file], { encoding: "utf8", cwd: rig.folder });
}

test("the dashboards type-check against Grafana's schema, and a wrong key does not", () => {
  const kinds = { timeseries: "TimeSeries", stat: "Stat", bargauge: "BarGauge", heatmap: "Heatmap" };
  const imports = Object.entries(kinds).map(
    ([kind, name]) => `import * as ${kind} from "@grafana/schema/dist/esm/raw/composable/${kind}/panelcfg/x/${name}PanelCfg_types.gen";`,
  );
  imports.push('import { Dashboard, GraphFieldConfig } from "@grafana/schema";');
  const values = ["overview", "saturation"].flatMap((name) => {
    const dashboard = JSON.parse(rig.read(`dashboards/${name}.json`));
    assert.ok(dashboard.panels.every((panel) => panel.description && panel.fieldConfig.defaults.unit));
    const styles = dashboard.panels.map((panel) => ["GraphFieldConfig", panel.fieldConfig.defaults.custom ?? {}]);
    return [["Dashboard", dashboard], ...styles, ...dashboard.panels.map((panel) => [`${panel.type}.Options`, panel.options])];
  });
  const checked = typeCheck(imports, values);
  assert.equal(checked.status, 0, checked.stdout);
  assert.match(typeCheck(imports, [["Dashboard", { panels: [{ type: "stat", titel: "" }] }]]).stdout, /titel/);
});

test("the PodMonitor and the PrometheusRule fit the operator's types", () => {
  const imports = ['import { IPodMonitor, IPrometheusRule } from "@kubernetes-models/prometheus-operator/monitoring.coreos.com/v1";'];
  const typed = (text) => ["PodMonitor", "PrometheusRule"].map((kind) => [`I${kind}`, object(kind, text)]);
  const checked = typeCheck(imports, [manifests, monitoring].flatMap(typed));
  assert.equal(checked.status, 0, checked.stdout);
  assert.deepEqual(object("PrometheusRule").spec, YAML.parse(rig.read("config/prometheus/rules.yml")));
});

test("the KEDA example fits KEDA's types, and both examples name recorded series", () => {
  const example = (name) => YAML.parse(rig.read(`deploy/kubernetes/autoscaling/${name}.yaml`));
  const imports = ['import { IScaledObject } from "@kubernetes-models/keda/keda.sh/v1alpha1";'];
  const checked = typeCheck(imports, [["IScaledObject", example("keda")]]);
  assert.equal(checked.status, 0, checked.stdout);
  const recorded = object("PrometheusRule").spec.groups.flatMap((group) => group.rules.map((rule) => rule.record));
  const [adapter] = example("prometheus-adapter").rules.custom;
  for (const query of [example("keda").spec.triggers[0].metadata.query, adapter.seriesQuery]) {
    assert.ok(recorded.includes(query.split("{")[0]), query);
  }
  assert.equal(example("hpa").spec.metrics[0].pods.metric.name, adapter.name.as);
});

test("truetail accepts the example's settings, and its drain fits the grace period", () => {
  const pod = object("Deployment").spec.template.spec;
  const { env } = check(pod, object("ConfigMap").data["truetail.toml"]);
  assert.equal(env.TRUETAIL_LISTEN, `:${object("Service").spec.ports[0].targetPort}`);
  const waits = parseInt(env.TRUETAIL_DRAIN_TIMEOUT) + parseInt(env.TRUETAIL_FINAL_SCRAPE) + 2;
  assert.ok(pod.containers[0].lifecycle.preStop.sleep.seconds + waits < Math.min(30, pod.terminationGracePeriodSeconds));
});

test("several Deployments in one build each get their own upstream", () => {
  const upstreams = parse(several).filter((each) => each.kind === "Deployment").map(({ spec }) => {
    const [{ configMap }] = spec.template.spec.volumes;
    const { data } = parse(several).find((each) => each.metadata.name === configMap.name);
    return check(spec.template.spec, data["truetail.toml"]).said.match(/127\.0\.0\.1:\d+/)[0];
  });
  assert.deepEqual(upstreams, ["127.0.0.1:3000", "127.0.0.1:8000"]);
});

test("the charts pass Helm's lint, and refuse a wrong or a missing value", () => {
  helm("lint", "--strict", "truetail", "example", "truetail-monitoring");
  assert.throws(() => helm("template", "example", "--set=truetail.upstraem=1"), /upstraem/);
  assert.throws(() => helm("template", "example", "--set=truetail.series=thin"), /series/);
  assert.throws(() => helm("template", "example", "--set=truetail.upstream="), /must name the application's port/);
  assert.throws(() => helm("template", "truetail-monitoring", "--set=rules.enable=false"), /enable/);
});

test("Helm's sidecar is kustomize's, with settings that truetail accepts", () => {
  const { metadata, spec } = object("Deployment", shop).spec.template;
  const [ours, theirs] = [spec, object("Deployment").spec.template.spec].map((pod) => pod.initContainers[0]);
  assert.deepEqual({ ...ours, env: [] }, { ...theirs, env: [] });
  const { env, said } = check(spec, metadata.annotations["truetail/settings"]);
  for (const { name, value } of theirs.env) assert.equal(env[name], value);
  assert.equal(env.TRUETAIL_SERIES, "lean");
  assert.match(said, /127\.0\.0\.1:3000[^]*product/);
  assert.equal(metadata.labels.sidecar, object("PodMonitor", monitoring).spec.selector.matchLabels.sidecar);
});

test("the monitoring chart holds the rules and the dashboards unchanged", () => {
  assert.deepEqual(object("PrometheusRule", monitoring).spec, object("PrometheusRule").spec);
  assert.equal(object("PrometheusRule", monitoring).metadata.labels.release, "stack");
  for (const name of ["overview", "saturation"]) {
    assert.equal(object("ConfigMap", monitoring).data[`truetail-${name}.json`], rig.read(`dashboards/${name}.json`));
  }
});

test("a real API server takes the manifests under the restricted policy, and refuses a wrong key", async () => {
  const [client, peer, api] = [await rig.freePort(), await rig.freePort(), await rig.freePort()];
  const [etcd, peers] = [client, peer].map((port) => `http://127.0.0.1:${port}`);
  rig.start("etcd", [
    `--data-dir=${rig.folder}/etcd`,
    ...[`--listen-client-urls=${etcd}`, `--advertise-client-urls=${etcd}`, `--listen-peer-urls=${peers}`],
    ...[`--initial-advertise-peer-urls=${peers}`, `--initial-cluster=default=${peers}`],
  ]);
  const key = rig.write("key.pem", rig.run("openssl", ["genrsa", "2048"]));
  rig.start("kube-apiserver", [
    ...[`--etcd-servers=${etcd}`, `--cert-dir=${rig.folder}/certs`, "--service-cluster-ip-range=10.0.0.0/24"],
    ...["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", `--secure-port=${api}`],
    ...[`--service-account-key-file=${key}`, `--service-account-signing-key-file=${key}`, "--service-account-issuer=test"],
    `--token-auth-file=${rig.write("tokens.csv", "secret,tester,1,system:masters\n")}`,
  ]);
  const access = [`--server=https://127.0.0.1:${api}`, "--token=secret", "--insecure-skip-tls-verify", `--cache-dir=${rig.folder}/cache`];
  const kubectl = (words, input) => rig.run("kubectl", [...access, `--kubeconfig=${rig.write("none", "")}`, ...words.split(" ")], { input });
  await rig.eventually("the API server", () => kubectl("label namespace default pod-security.kubernetes.io/warn=restricted"));
  // The operator's own definitions are not packaged. These take any spec, which the test above has checked.
  for (const kind of ["PodMonitor", "PrometheusRule"]) {
    const [plural, group] = [`${kind.toLowerCase()}s`, "monitoring.coreos.com"];
    const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
    const spec = { group, scope: "Namespaced", names: { kind, plural }, versions: [{ name: "v1", served: true, storage: true, schema }] };
    const metadata = { name: `${plural}.${group}` };
    kubectl("create -f -", JSON.stringify({ apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition", metadata, spec }));
  }
  const dryRun = (text) => kubectl("create --dry-run=server --validate=strict --warnings-as-errors -f -", text);
  const created = await rig.eventually("the dry run", () => dryRun(manifests), 20);
  assert.equal(created.match(/created/g).length, 5);
  assert.deepEqual([several, shop, monitoring].map((text) => dryRun(text).match(/created/g).length), [8, 2, 3]);
  assert.match(dryRun(rig.read("deploy/kubernetes/autoscaling/hpa.yaml")), /horizontalpodautoscaler.* created/);
  assert.throws(() => dryRun(manifests.replace("startupProbe", "startProbe")), /startProbe/);
  assert.throws(() => dryRun(manifests.replaceAll("runAsNonRoot: true", "runAsNonRoot: false")), /restricted/);
});

test("systemd takes the unit, and refuses a wrong key", () => {
  const unit = rig.read("deploy/systemd/truetail.service").replaceAll("/usr/local/bin/truetail", rig.truetail);
  const verify = (text) => rig.run("systemd-analyze", ["verify", "--recursive-errors=no", rig.write("truetail.service", text)]);
  verify(unit);
  verify(unit.replace("#BindReadOnlyPaths", "BindReadOnlyPaths"));
  assert.throws(() => verify(unit.replace("ProtectHome", "ProtectHouse")), /ProtectHouse/);
});

test("Compose takes its file, and all that it mounts is there", () => {
  const { services } = JSON.parse(rig.run("docker-compose", ["-f", "deploy/compose/compose.yml", "config", "--format", "json"]));
  const sources = Object.values(services).flatMap((service) => service.volumes ?? []).map((volume) => volume.source);
  const { context, dockerfile } = services.truetail.build;
  for (const path of [...sources, join(context, dockerfile)]) assert.ok(existsSync(path), path);
});
