// A server and a page for each test, in headless Chromium or Firefox.
// JOIND_BIN names the binary, CHROMIUM and FIREFOX the browsers if they are not on the PATH, and SCREENSHOTS a folder
// for pictures.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { chromium, firefox } from "playwright-core";

export const HOSTILE = "<img src=x onerror=alert(1)>";
export const LONG_ID = "9007199254740993";

/** What the API's messages say, and the page must put in its own words. */
const API_WORDS = /\b1 (rows|columns|keys|datasets|cells)\b|\w=\w|"report"|\/v1\/|\bcurl\b| --[a-z]/;

const onPath = (name) => execFileSync("sh", ["-c", `command -v ${name}`], { encoding: "utf8" }).trim();
const LAUNCHERS = {
  chromium: () => chromium.launch({ executablePath: process.env.CHROMIUM ?? onPath("chromium") }),
  firefox: () =>
    firefox.launch({ channel: "moz-firefox", executablePath: process.env.FIREFOX ?? onPath("firefox-esr") }),
};
const browsers = {};
after(() => Promise.all(Object.values(browsers).map((browser) => browser.close())));

export const file = (name, text) => ({ name, mimeType: "text/csv", buffer: Buffer.from(text, "latin1") });

export const lines = (count, line) => Array.from({ length: count }, (_, n) => `${line(n)}\n`).join("");

/** Resolves once `ready` does to something true. */
export async function until(ready) {
  for (let tries = 0; !(await ready()); tries++) {
    assert.ok(tries < 600, `${ready} never holds`);
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
}

export async function open(t, { browser = "chromium", flags = [], ...options } = {}) {
  const folder = mkdtempSync(join(tmpdir(), "joind-"));
  const data = join(folder, "data");
  const server = spawn(process.env.JOIND_BIN, ["--listen", "127.0.0.1:0", "--data-dir", data, ...flags]);
  const faults = [];
  t.after(async () => {
    server.kill("SIGKILL");
    await once(server, "exit");
    rmSync(folder, { recursive: true });
    assert.deepEqual(faults, []);
  });
  const { url } = JSON.parse((await once(createInterface(server.stderr), "line"))[0]);
  browsers[browser] ??= await LAUNCHERS[browser]();
  const context = await browsers[browser].newContext({
    viewport: { width: 1180, height: 900 },
    locale: "en-GB",
    // Firefox cannot be told which of these to pretend.
    ...{ colorScheme: null, reducedMotion: null, forcedColors: null, contrast: null },
    ...options,
  });
  t.after(() => context.close());
  const page = await context.newPage();
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => {
    if (dialog.type() === "alert") faults.push(dialog.message());
    dialog.accept();
  });
  page.on("request", (request) => request.url().replace("blob:", "").startsWith(url) || faults.push(request.url()));
  page.on("console", (message) => /Content.Security|Trusted/.test(message.text()) && faults.push(message.text()));

  const api = (method, path, body) => fetch(`${url}/v1/${path}`, { method, body });
  const button = (name, within = page) => within.getByRole("button", { name, exact: true });
  const field = (label, within = page) => within.getByLabel(label, { exact: true });
  async function downloaded(trigger = button("Download")) {
    const [download] = await Promise.all([page.waitForEvent("download"), trigger.click()]);
    const bytes = readFileSync(await download.path());
    return { name: download.suggestedFilename(), bytes, text: bytes.toString() };
  }
  /** Downloads the result that is shown, or that is about to be. */
  async function resultAsCsv() {
    await field("Format").selectOption("csv");
    return (await downloaded()).text;
  }
  return {
    ...{ page, url, folder, api, button, field, downloaded, resultAsCsv },
    visit: (route) => page.goto(`${url}/#/${route}`),
    see: (text) => page.getByText(text).first().waitFor(),
    section: (name) => page.getByRole("region", { name, exact: true }),
    put: async (name, body) => (await api("PUT", `datasets/${name}`, body)).json(),
    content: async (name) => (await api("GET", `datasets/${name}/content`)).text(),
    run: async (spec, wait = 60) => (await api("POST", `jobs?wait=${wait}`, JSON.stringify(spec))).json(),
    joind: (...words) =>
      execFileSync(process.env.JOIND_BIN, [...words, "--data-dir", data], { stdio: "pipe" })
        .toString()
        .trim(),
    /** Runs what "Copy as curl" shows, in the test's folder. */
    async pasteCurl() {
      await page.getByRole("button", { name: /^Cop(y|ied) as curl/ }).click();
      const commands = await field("curl commands").textContent();
      execFileSync("sh", ["-c", commands], { cwd: folder, env: { ...process.env, no_proxy: "*" } });
    },
    /** Checks the words and the width of what is shown, and takes its picture. */
    async look(name) {
      for (const notice of await page.locator(".notice").allInnerTexts()) assert.doesNotMatch(notice, API_WORDS);
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} is too wide`);
      if (process.env.SCREENSHOTS)
        await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`), fullPage: true });
    },
  };
}
