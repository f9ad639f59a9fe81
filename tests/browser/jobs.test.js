// A job's report and downloads, and the list of jobs.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { lines, LONG_ID, open, until } from "./support.js";

test("a download has the rows that the job counted, and opens in LibreOffice", async (t) => {
  const { folder, api, put, run, visit, button, field, downloaded } = await open(t);
  const rows = `${lines(8, (n) => `${n},0${n}123,1.75`)}${LONG_ID},=1+1,2.25\n`;
  await put("sales", `id,code,price\n${rows}`);
  await put("known", `id\n${lines(8, (n) => n)}`);
  const job = await run({ from: "sales", joins: [{ dataset: "known", type: "left", on: "id" }], report: true });
  await api("POST", "datasets/sales/rows", `id,code,price\n${lines(3, (n) => `${n + 20},x,1`)}`);
  await visit(`jobs/${job.id}`);
  function opened({ name, bytes }) {
    writeFileSync(join(folder, name), bytes);
    const profile = `-env:UserInstallation=file://${folder}/office`;
    execFileSync("soffice", [profile, "--convert-to", "csv", name], { cwd: folder, stdio: "pipe" });
    return readFileSync(join(folder, name.replace("xlsx", "csv")), "utf8");
  }
  await field("Format").selectOption("xlsx");
  const workbook = await downloaded();
  assert.deepEqual([workbook.name, opened(workbook)], ["sales_known.xlsx", `id,code,price\n${rows}`]);
  await api("DELETE", "datasets/sales");
  const unmatched = await downloaded(button("Download the unmatched rows of sales"));
  assert.equal(opened(unmatched), `id,code,price\n${LONG_ID},=1+1,2.25\n`);
  assert.equal((await (await api("GET", "jobs")).json()).items.length, 1);
});

test("the commands of a job end in the file that its screen gives", async (t) => {
  const { folder, put, run, visit, field, downloaded, pasteCurl } = await open(t);
  await put("a", "id,name\n1,it's $HOME\n2,b\n");
  await visit(`jobs/${(await run({ from: "a", where: "name = 'it''s $HOME'", save_as: "once" })).id}`);
  await field("Format").selectOption("jsonl");
  await pasteCurl();
  const { name, text } = await downloaded();
  assert.deepEqual([text, readFileSync(join(folder, name), "utf8")], Array(2).fill(`{"id":1,"name":"it's $HOME"}\n`));
});

test("a download that fails or has expired says why", async (t) => {
  const { page, api, put, run, visit, see, button, field, look } = await open(t, { flags: ["--result-ttl", "10s"] });
  await put("a", `text\n${"x".repeat(40_000)}\n`);
  await visit("datasets/a");
  await button("Download").click();
  await page.getByRole("alert").getByText("32,767").waitFor();
  const job = await run({ from: "a" });
  await visit(`jobs/${job.id}`);
  await field("Format").selectOption("csv");
  await until(async () => (await api("GET", `jobs/${job.id}/result`)).status === 410);
  await button("Download").click();
  await see("The result has expired.");
  await look("expired");
});

test("a report, and its pages", async (t) => {
  const { page, put, visit, see, button, look } = await open(t);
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
  ];
  const buyer = (n) =>
    n % 41 === 0 ? "" : n % 23 === 0 ? "Kestrel" : firms[Math.floor(Math.sqrt(n * 37) * n) % (2 + (n % 7))];
  const order = (n) =>
    `${70001 + n},${n % 8 ? buyer(n + 1) : buyer(n + 1).toUpperCase()},${((n * 7919) % 90000) / 100}`;
  await put("orders", `order,customer,amount\n${lines(4820, order)}`);
  await put("customers", `name,region\n${lines(firms.length, (n) => `${firms[n]},${"NS"[n % 2]}`)}`);
  await visit("join");
  await button("Run the join").click();
  await see("Largest keys");
  await see("Rows 1 to 25 of 4,820");
  await see("Join customers, where customer equals name.");
  await look("report");
  await button("Next").click();
  await page.getByRole("cell", { name: "70026" }).waitFor();
});

test("the list is filtered, and a slow click on a running job still cancels it", async (t) => {
  const { page, put, run, visit, see, button, field, look } = await open(t);
  await put("many", `id\n${lines(20_000, (n) => n)}`);
  await put("few", "id\n1\n");
  await run({ from: "few" });
  await run({ from: "few", max_rows: 0 });
  const joins = ["b", "c"].map((as) => ({ dataset: "many", as, type: "cross" }));
  await run({ from: "many", joins, where: "many.id + b.id + c.id < 0" }, 0);
  const rows = (count) => until(async () => (await page.locator("tbody tr").count()) === count);
  await visit("jobs");
  await page.getByRole("progressbar").waitFor();
  await look("jobs");
  await button("Cancel").hover();
  await page.mouse.down();
  for (let polls = 0; polls < 2; polls++) await page.waitForResponse(/v1\/jobs/);
  await page.mouse.up();
  await page.getByRole("cell", { name: "cancelled" }).waitFor();

  await field("Search tables and columns").fill("FEW");
  await rows(2);
  await field("Status").selectOption("failed");
  await rows(1);
  await page.getByRole("link", { name: "few" }).click();
  await see("The result has more than 0 rows.");
  await look("failed");
  await button("Delete").click();
  await see("No job fits");
});

test("a job of SQL shows its text and its report, and has no way into the builder", async (t) => {
  const { page, put, run, visit, see, button, field, downloaded } = await open(t);
  await put("a", "name\nIda\nOLE\n");
  await put("b", "name\nIda\nOle\n");
  const sql = 'SELECT "name"\nFROM a JOIN b USING (name)';
  await run({ from: { query: { sql } } });
  const job = await run({ sql, report: true });
  await visit("jobs");
  await field("Search tables and columns").fill('"name"');
  await page.getByRole("link", { name: 'SELECT "name" FROM a JOIN b USING (name)' }).waitFor();
  await visit(`jobs/${job.id}`);
  await see("would match 1 more row");
  assert.equal(await page.getByLabel("What it does").locator("pre").first().textContent(), sql);
  assert.deepEqual([await button("Open in the builder").count(), await button("Rerun with this").count()], [0, 0]);
  await field("Format").selectOption("csv");
  assert.equal(
    (await downloaded(button("Download the unmatched rows of the left side of join 1"))).text,
    "name\nOLE\n",
  );
});
