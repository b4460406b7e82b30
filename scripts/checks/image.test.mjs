// Builds the image with buildah, and runs it as a sidecar and as a wrapper. No registry is asked: a folder stands in for
// the Dockerfile's first stage, and the application's image is put together from this machine's Node.js.
// TRUETAIL_STATIC names another static binary, such as that of scripts/build-static.

import assert from "node:assert/strict";
import { once } from "node:events";
import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { before, test } from "node:test";
import { eventually, folder, freePort, read, root, run, serve, start, write } from "./rig.mjs";

const IMAGE = "registry.example.com/truetail:0.1.0";
const binary = process.env.TRUETAIL_STATIC ?? join(root, "target/tools/truetail-static");

const storage = ["--storage-driver=vfs", `--root=${folder}/images`, `--runroot=${folder}/running`];
const isolation = "--isolation=chroot";
const limits = ["--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"];
const policy = `--signature-policy=${write("policy.json", '{"default": [{"type": "insecureAcceptAnything"}]}')}`;
const helpers = join(root, "target/tools/conda/lib/podman");
process.env.CONTAINERS_CONF = write("containers.conf", `[engine]\nhelper_binaries_dir = ["${helpers}"]\n`);

const buildah = (...args) => run("buildah", [...storage, ...args]).trim();
const build = (tag, ...args) => buildah("build", policy, isolation, "--pull=never", `--tag=${tag}`, ...args);

/** Makes a folder from copies of this machine's files, by their place in it, and from texts. */
function tree(name, copies, texts = {}) {
  const base = join(folder, name);
  mkdirSync(base);
  for (const [to, from] of Object.entries(copies)) cpSync(from, join(base, to), { dereference: true });
  for (const [to, text] of Object.entries(texts)) {
    mkdirSync(dirname(join(base, to)), { recursive: true });
    writeFileSync(join(base, to), text, { mode: 0o755 });
  }
  return base;
}

/** The process that a container runs is the first below buildah's own. */
function firstProcess(pid) {
  const isOurs = readFileSync(`/proc/${pid}/cmdline`, "utf8").startsWith("/truetail");
  return isOurs ? pid : firstProcess(Number(run("pgrep", ["-P", String(pid)]).split("\n")[0]));
}

/** Does as `docker run`: the image's entry point gets the arguments, or else the image's command. */
async function runImage(t, image, variables, args) {
  const { Entrypoint, Cmd } = JSON.parse(buildah("inspect", "--type=image", image)).OCIv1.config;
  const container = buildah("from", policy, ...limits, "--add-host=shop.test:127.0.0.1", "--pull=never", image);
  const environment = Object.entries(variables).map(([name, value]) => `--env=${name}=${value}`);
  const child = start("buildah", [...storage, "run", isolation, ...environment, container, "--", ...Entrypoint, ...(args ?? Cmd)]);
  const exit = once(child, "exit");
  await eventually("the container's start", () => assert.match(child.log, /truetail is running/) ?? true, 20);
  const pid = firstProcess(child.pid);
  t.after(() => child.exitCode === null && process.kill(pid, "SIGKILL"));
  return { container, pid, exit, child };
}

const text = async (port, path, headers) => (await fetch(`http://127.0.0.1:${port}${path}`, { headers })).text();

const SERVER = `
  const server = require("http").createServer((request, reply) => reply.end([process.env.ENTERED, request.headers["x-forwarded-proto"]].join()));
  setTimeout(() => server.listen(process.env.FIXED_PORT ?? process.env.PORT, "127.0.0.1"), 500);
  process.on("SIGTERM", () => process.exit(7));`;

before(() => {
  const certificates = "/etc/ssl/certs/ca-certificates.crt";
  const stage = tree("stage", { [certificates]: certificates, "source/target/static/truetail": binary });
  build(IMAGE, `--build-context=build=${stage}`, `--file=${root}/deploy/Dockerfile`, stage);

  // The resolver's settings name modules of another program's glibc, as those of many base images do.
  const module = run("sh", ["-c", "ls /lib/*/libnss_systemd.so.2"]).trim();
  const libraries = run("ldd", [process.execPath, "/bin/sh", module]).match(/(?<=\s)\/\S+(?= \()/g);
  const copies = { "bin/node": process.execPath, "bin/sh": "/bin/sh" };
  for (const library of [module, ...libraries]) copies[library] = library;
  const base = tree("base", copies, {
    "bin/docker-entrypoint.sh": '#!/bin/sh\nexport ENTERED=entered\nexec "$@"\n',
    "etc/nsswitch.conf": "hosts: systemd files\n",
    "server.js": SERVER,
    Dockerfile: 'FROM scratch\nCOPY . /\nENV PATH=/bin\nENTRYPOINT ["docker-entrypoint.sh"]\nCMD ["node", "server.js"]\n',
  });
  build("base", base);
  const recipe = read("docs/how-to/roll-out.md").match(/```dockerfile\n(.*?)```/s)[1];
  build("wrapped", tree("wrapped", {}, { Dockerfile: `FROM base\n${recipe}` }));
});

test("the image is a sidecar that needs neither root nor a shell", async (t) => {
  const service = await serve((request, reply) => reply.end("hello"));
  const [listen, admin] = [await freePort(), await freePort()];
  const ports = { TRUETAIL_LISTEN: listen, TRUETAIL_ADMIN: admin };
  const { container, pid, exit } = await runImage(t, IMAGE, ports, ["--upstream", `localhost:${service}`]);
  assert.match(readFileSync(`/proc/${pid}/status`, "utf8"), /^Uid:\s+65532\s/m);
  assert.equal(await text(listen, "/"), "hello");
  assert.match(await text(admin, "/metrics"), /^truetail_request_duration_seconds_count\{.*outcome="ok".*\} 1$/m);

  const isReady = async () => (await fetch(`http://127.0.0.1:${admin}/readyz`)).ok;
  assert.ok(await isReady());
  buildah("run", isolation, container, "--", "/truetail", "pre-stop");
  await eventually("the drain's first step", async () => !(await isReady()));
  process.kill(pid, "SIGTERM");
  assert.deepEqual(await exit, [0, null]);
});

test("the manual's recipe keeps an image's entry point, command, port and status", async (t) => {
  const port = await freePort();
  const { pid, exit } = await runImage(t, "wrapped", { PORT: port, TRUETAIL_ADMIN: 0 });
  const firstReply = await eventually("the open port", () => text(port, "/", { "x-forwarded-proto": "https" }));
  assert.equal(firstReply, "entered,https");
  process.kill(pid, "SIGTERM");
  assert.deepEqual(await exit, [7, null]);
});

test("a service with a fixed port is found by name, whatever modules its image's resolver has", async (t) => {
  const [port, fixed] = [await freePort(), await freePort()];
  const variables = { FIXED_PORT: fixed, TRUETAIL_UPSTREAM: `shop.test:${fixed}`, TRUETAIL_LISTEN: port, TRUETAIL_ADMIN: 0 };
  const { pid, exit } = await runImage(t, "wrapped", variables);
  assert.equal(await eventually("the open port", () => text(port, "/")), "entered,http");
  process.kill(pid, "SIGTERM");
  assert.deepEqual(await exit, [7, null]);
});
