// The whole path through the dashboard, in headless Chromium.
// JOIND_BIN names the binary, CHROMIUM the browser if it is not on the PATH, and SCREENSHOTS a folder for pictures.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, test } from "node:test";
import { chromium } from "playwright-core";

const HOSTILE = "<img src=x onerror=alert(1)>";
const LONG_ID = "9007199254740993";

const browser = await chromium.launch({
  executablePath:
    process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
});
after(() => browser.close());

async function open(t, options = {}) {
  const data = mkdtempSync(join(tmpdir(), "joind-"));
  const server = spawn(process.env.JOIND_BIN, ["--listen", "127.0.0.1:0", "--data-dir", data]);
  const { url } = JSON.parse((await once(createInterface(server.stderr), "line"))[0]);
  const context = await browser.newContext({
    viewport: { width: 1180, height: 900 },
    locale: "en-GB",
    permissions: ["clipboard-read", "clipboard-write"],
    ...options,
  });
  const [page, faults] = [await context.newPage(), []];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(dialog.message()) && dialog.dismiss());
  page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));
  page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  t.after(async () => {
    await context.close();
    server.kill("SIGKILL");
    await once(server, "exit");
    rmSync(data, { recursive: true });
    assert.deepEqual(faults, []);
  });
  const button = (name) => page.getByRole("button", { name });
  const shot = (name) =>
    process.env.SCREENSHOTS && page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`) });
  const put = (name, body) => fetch(`${url}/v1/datasets/${name}`, { method: "PUT", body });
  return { page, url, data, button, shot, put };
}

const file = (name, text) => ({ name, mimeType: "text/csv", buffer: Buffer.from(text, "latin1") });

async function downloaded(page, button) {
  const [download] = await Promise.all([page.waitForEvent("download"), button.click()]);
  return readFileSync(await download.path());
}

test("from two files to a corrected join, with every cell as text", async (t) => {
  const { page, url, button, shot, put } = await open(t);
  const asText = async (workbook) =>
    (await put("sheet", workbook)) && (await fetch(`${url}/v1/datasets/sheet/content`)).text();
  await page.goto(url);
  await page.getByText("No datasets yet").waitFor();
  await page
    .getByLabel("Drop files here")
    .setInputFiles([
      file(
        "orders 2025.csv",
        `id,buyer's name,${HOSTILE}\n${LONG_ID},Acme,${HOSTILE}\n2,BOLT,x\n3,Acme,y\n4,Nobody,z\n`,
      ),
      file("firms.csv", "firm;town;zip\nAcme;K\xf6ln;50667\nBolt;Graz;8010\nIdle;Riga;1050\n"),
    ]);

  await page.getByRole("alert").getByText("not valid UTF-8").waitFor();
  await shot("upload-refused");
  await page.getByLabel("Encoding").selectOption("windows-1252");
  await button("Read again").click();
  await page.getByRole("link", { name: "firms" }).click();
  await page.getByRole("cell", { name: "Köln" }).waitFor();
  await page.getByText("Misread?").click();
  await page.getByLabel("Type of zip").selectOption("text");
  await shot("dataset");
  await button("Read again").click();
  await page.getByRole("columnheader", { name: "zip text" }).waitFor();

  await page.getByRole("link", { name: "Join", exact: true }).click();
  await button("buyer's name = firm 50% match").waitFor();
  await page.getByRole("checkbox", { name: "town" }).waitFor();
  await button("Copy as curl").click();
  await button("Copied as curl").waitFor();
  await shot("builder");
  const pasted = execFileSync("sh", [
    "-c",
    `${await page.evaluate(() => navigator.clipboard.readText())} -s --noproxy '*'`,
  ]);
  assert.equal(JSON.parse(pasted).result.rows, 4);

  await button("Run the join").click();
  await page.getByRole("cell", { name: LONG_ID }).waitFor();
  await page.getByRole("cell", { name: HOSTILE }).waitFor();
  assert.equal(await page.locator("main img").count(), 0);
  await page.getByText("2 unmatched").first().waitFor();
  const left = await downloaded(page, button("unmatched rows of orders_2025"));
  assert.equal(await asText(left), `id,buyer's name,${HOSTILE}\n2,BOLT,x\n4,Nobody,z\n`);
  const right = await downloaded(page, button("unmatched rows of firms"));
  assert.equal(await asText(right), "firm,town,zip\nBolt,Graz,8010\nIdle,Riga,1050\n");

  await button("Rerun with this").click();
  await page.getByText("75%").waitFor();
  await page.getByLabel("Format").selectOption("csv");
  const result = await downloaded(page, page.getByRole("button", { name: "Download", exact: true }));
  assert.match(result.toString(), /\n2,BOLT,x,Bolt,Graz,8010\n/);
});

test("a chain of three, its report and its pages", async (t) => {
  const { page, url, button, shot, put } = await open(t);
  const firms = [
    "Acme Tools",
    "Borealis",
    "Café Lumen",
    "Delta Freight",
    "Everpine",
    "Fjord Marine",
    "Granite & Co",
    "Helio",
    "Ironleaf",
    "Juniper Labs",
  ];
  const buyer = (n) =>
    n % 41 === 0 ? "" : n % 23 === 0 ? "Kestrel" : firms[Math.floor(Math.sqrt(n * 37) * n) % (2 + (n % 7))];
  const orders = Array.from(
    { length: 4820 },
    (_, n) => `${70001 + n},${n % 8 ? buyer(n + 1) : buyer(n + 1).toUpperCase()},${((n * 7919) % 90000) / 100}\n`,
  );
  await put("regions", `code,manager\nN,Team North\nS,Team South\n`);
  await put("orders", `order,customer,amount\n${orders.join("")}`);
  await put("customers", `name,region\n${firms.map((name, n) => `${name},${"NS"[n % 2]}\n`).join("")}`);
  await page.goto(`${url}/#/join`);
  await button("Run the join").click();
  await page.getByText("Largest keys").waitFor();
  await page.getByText("Rows 1 to 25 of 4,820").waitFor();
  await shot("report");
  await button("Next").click();
  await page.getByRole("cell", { name: "70026" }).waitFor();

  await page.getByRole("link", { name: "Join", exact: true }).click();
  await button("Join another dataset").click();
  await button("region = code").waitFor();
  await button("Run the join").click();
  await page.getByRole("columnheader", { name: "manager" }).waitFor();
  await page.getByRole("heading", { name: "Match report" }).nth(1).waitFor();
});

test("a running job shows its progress and can be cancelled", async (t) => {
  const { page, url, button, shot, put } = await open(t);
  await put("many", `id,n\n${Array.from({ length: 20000 }, (_, n) => `${n},1\n`).join("")}`);
  const joins = ["b", "c"].map((as) => ({ dataset: "many", as, type: "cross" }));
  await fetch(`${url}/v1/jobs`, {
    method: "POST",
    body: JSON.stringify({ from: "many", joins, where: "many.id + b.id + c.id < 0" }),
  });
  await page.goto(`${url}/#/jobs`);
  await page.getByRole("progressbar").waitFor();
  await shot("jobs");
  await button("Cancel").click();
  await page.getByText("cancelled").waitFor();
});

test("with a key, by keyboard, on a narrow screen in the dark", async (t) => {
  const { page, url, data, button, shot, put } = await open(t, {
    viewport: { width: 360, height: 760 },
    colorScheme: "dark",
  });
  await put("a", `id,n\n${LONG_ID},1\n2,2\n`);
  await put("b", "id,m\n2,7\n");
  const key = execFileSync(process.env.JOIND_BIN, ["keys", "create", "--workspace", "default", "--data-dir", data], {
    stdio: "pipe",
  });
  const tabTo = async (target) => {
    await target.waitFor();
    for (let n = 0; n < 60 && !(await target.evaluate((element) => element === document.activeElement)); n++)
      await page.keyboard.press("Tab");
  };
  const fits = async () => assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  await page.goto(`${url}/#/join`);
  for (const [typed, answer] of [
    ["wrong", "That key is unknown"],
    [key.toString().trim(), "Rows to keep"],
  ]) {
    await page.getByLabel("API key").waitFor();
    await page.keyboard.type(`${typed}\n`);
    await page.getByText(answer).waitFor();
  }
  await tabTo(page.getByRole("radio", { name: "All on the left" }));
  await page.keyboard.press("ArrowRight");
  await page.getByText("have in common, with").waitFor();
  await fits();
  await shot("narrow-builder");
  await tabTo(button("Run the join"));
  await page.keyboard.press("Enter");
  await page.locator("code", { hasText: LONG_ID }).waitFor();
  await fits();
  await shot("narrow-report");
  await page.getByLabel("Format").selectOption("jsonl");
  const result = await downloaded(page, page.getByRole("button", { name: "Download", exact: true }));
  assert.equal(result.toString(), '{"id":2,"n":2,"m":7}\n');
});
