// Starts real programs on loopback, and stops them when the file's tests have ended.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import http from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { answer } from "./answer.mjs";

export { sleep };
export const root = fileURLToPath(new URL("../..", import.meta.url));
export const truetail = join(root, "target/debug/truetail");
export const folder = mkdtempSync(join(tmpdir(), "truetail-"));
export const debian = (suite, program) => join(root, "target/tools", suite, "root/usr/bin", program);
export const read = (path) => readFileSync(join(root, path), "utf8");

const children = [];
const servers = [];

after(async () => {
  servers.forEach((server) => server.close().closeAllConnections());
  await Promise.all(children.map(stop));
  rmSync(folder, { recursive: true, force: true });
});

export async function stop(child) {
  if (child.exitCode === null && child.signalCode === null && child.kill("SIGKILL")) await once(child, "exit");
}

export function write(name, text) {
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

export function run(program, args, options = {}) {
  try {
    return execFileSync(program, args, { cwd: root, encoding: "utf8", stdio: "pipe", maxBuffer: 1 << 26, ...options });
  } catch (error) {
    assert.fail(`${error.message}\n${error.stdout}`);
  }
}

export function start(program, args) {
  const child = spawn(program, args, { stdio: ["ignore", "ignore", "pipe"] });
  child.log = "";
  child.stderr.on("data", (text) => (child.log = (child.log + text).slice(-20_000)));
  children.push(child);
  return child;
}

/** Tries again while `attempt` throws or gives nothing. */
export async function eventually(what, attempt, seconds = 60) {
  let problem;
  for (const end = Date.now() + 1000 * seconds; Date.now() < end; await sleep(200)) {
    try {
      const found = await attempt();
      if (found) return found;
    } catch (error) {
      problem = error;
    }
  }
  assert.fail(`never happened: ${what}\n${problem ?? ""}`);
}

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

export async function freePort() {
  const server = http.createServer();
  const port = await listen(server);
  await once(server.close(), "close");
  return port;
}

/** Resolves to the port of a server that answers with `handle`. */
export function serve(handle) {
  servers.push(http.createServer(handle));
  return listen(servers.at(-1));
}

/** `?ms=N` holds one of `workers` for that long, and `?status=N` sets the status. */
export async function startService(workers = Infinity) {
  const waiting = [];
  const next = () => {
    if (workers === 0 || waiting.length === 0) return;
    workers -= 1;
    const [query, response] = waiting.shift();
    const finish = () => {
      answer(query, response);
      workers += 1;
      next();
    };
    setTimeout(finish, Number(query.get("ms"))).unref();
  };
  return serve((request, response) => {
    waiting.push([new URL(request.url, "http://service").searchParams, response]);
    next();
  });
}

/** Like `startService`, but a request holds one of so many connections to a store. */
export function startShop(connections) {
  const child = start(process.execPath, [join(root, "scripts/checks/shop.mjs"), String(connections)]);
  return eventually("the shop's start", () => Number(child.log));
}

export async function startProxy(service, ...flags) {
  const fixed = ["--upstream", `127.0.0.1:${service}`, "--listen=127.0.0.1:0", "--admin=127.0.0.1:0", "--log-format=json"];
  const child = start(truetail, [...fixed, ...flags]);
  const line = await eventually("the proxy's start", () => child.log.split("\n").find((each) => each.includes("running")));
  return { child, ...JSON.parse(line) };
}

/** Resolves to the seconds that the request took, however it ended. */
export function get(proxy, target, headers = {}) {
  const began = performance.now();
  return new Promise((resolve) => {
    const ended = () => resolve((performance.now() - began) / 1000);
    http.get(`http://${proxy.listen}${target}`, { headers }, (reply) => reply.resume().on("end", ended)).on("error", ended);
  });
}

/** Open loop, with seeded random gaps. `send` is given a random number from 0 to 1. */
export function load(rate, seconds, send) {
  let seed = 12_345;
  const random = () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
  const requests = [];
  for (let due = 0; due < seconds; due -= Math.log(random()) / rate) {
    requests.push(sleep(1000 * due, random()).then(send));
  }
  return Promise.all(requests);
}

/** By nearest rank. */
export const percentile = (times, share) => times.toSorted((a, b) => a - b)[Math.ceil(share * times.length) - 1];
