// Chromium, for the checks of pages. Screenshots go to target/screenshots.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { after } from "node:test";
import { promisify } from "node:util";

import { chromium } from "playwright-core";

import * as rig from "./rig.mjs";

const browser = await chromium.launch({ executablePath: rig.run("sh", ["-c", "command -v chromium"]).trim() });
after(() => browser.close());
export const output = async (program, ...args) => (await promisify(execFile)(program, args, { maxBuffer: 1 << 26 })).stdout;

/** Any error in the page, and any request to another place, fails the test. */
export async function open(context, url, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1366, height: 768 }, ...options });
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => /Content Security Policy/.test(message.text()) && problems.push(message.text()));
  page.on("request", (request) => request.url().startsWith(url.split("#")[0]) || problems.push(request.url()));
  context.after(() => assert.deepEqual(problems, []));
  await page.goto(url);
  return page;
}

export const shoot = (page, name) => page.screenshot({ path: join(rig.root, `target/screenshots/${name}.png`), fullPage: true });
