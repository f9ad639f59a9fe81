// A server and a page for each test, in headless Chromium or Firefox.
// JOIND_BIN names the binary, CHROMIUM and FIREFOX the browsers if they are not on the PATH, and SCREENSHOTS a folder
// for pictures.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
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
const downloadsPath = mkdtempSync(join(tmpdir(), "joind-downloads-"));
const LAUNCHERS = {
  chromium: () => chromium.launch({ executablePath: process.env.CHROMIUM ?? onPath("chromium") }),
  // Playwright 1.65 sends a command that Firefox ESR 153 does not know, so package.json pins an earlier one.
  firefox: () =>
    firefox.launch({
      channel: "moz-firefox",
      executablePath: process.env.FIREFOX ?? onPath("firefox-esr"),
      downloadsPath,
    }),
};
const browsers = {};
after(async () => {
  await Promise.all(Object.values(browsers).map((browser) => browser.close()));
  rmSync(downloadsPath, { recursive: true });
});

export const file = (name, text) => ({ name, mimeType: "text/csv", buffer: Buffer.from(text, "latin1") });

export const lines = (count, line) => Array.from({ length: count }, (_, n) => `${line(n)}\n`).join("");

/** Resolves once `ready` does to something true. */
export async function until(ready) {
  for (let tries = 0; !(await ready()); tries++) {
    assert.ok(tries < 600, `${ready} never holds`);
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
}

/** Each clicks `trigger`, and gives the name and the path of the file that is saved. */
const SAVERS = {
  async chromium(trigger) {
    const [download] = await Promise.all([trigger.page().waitForEvent("download"), trigger.click()]);
    return [download.suggestedFilename(), await download.path()];
  },
  // Playwright does not hear of a blob that Firefox saves. Until one is whole, it is empty or has a `.part` beside it.
  async firefox(trigger) {
    const before = readdirSync(downloadsPath);
    const added = () => readdirSync(downloadsPath).filter((name) => !before.includes(name));
    const isWhole = ([name, other]) =>
      name && !other && !name.endsWith(".part") && statSync(join(downloadsPath, name)).size > 0;
    await trigger.click();
    await until(() => isWhole(added()));
    return [added()[0], join(downloadsPath, added()[0])];
  },
};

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
    const [name, path] = await SAVERS[browser](trigger);
    const bytes = readFileSync(path);
    return { name, bytes, text: bytes.toString() };
  }
  /** Downloads the result that is shown, or that is about to be. */
  async function resultAsCsv() {
    await field("Format").selectOption("csv");
    return (await downloaded()).text;
  }
  return {
    ...{ page, url, folder, api, button, field, downloaded, resultAsCsv },
    visit: (route) => page.goto(`${url}/#/${route}`),
    see: (text) => page.getByText(text).filter({ visible: true }).first().waitFor(),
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
        await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`), fullPage: true, caret: "initial" });
    },
  };
}
