// Uploads, and the ways to change a dataset.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { file, lines, open, until } from "./support.js";

const drop = (page, files) => page.getByLabel("Drop files here").setInputFiles(files);

test("reading again asks before it drops appended rows, and keeps the options and the expiry", async (t) => {
  const { page, api, visit, see, button, field, look, content } = await open(t);
  const original = file("t.txt", "1!a\n2!b\n");
  const described = async () => (await api("GET", "datasets/t")).json();
  await api("PUT", "datasets/t?delimiter=!&header=false&ttl=7d", original.buffer);
  await api("POST", "datasets/t/rows?delimiter=!&header=false", "3!c\n");
  const before = await described();
  await visit("datasets/t");
  await page.getByText("Misread?").click();
  assert.deepEqual(
    [await field("Delimiter, as typed").inputValue(), await field("First row").inputValue()],
    ["!", "false"],
  );
  await field("Type of column_1").selectOption("text");

  await field("Read again…").setInputFiles(file("unrelated.txt", "x!y!z\n"));
  await see("This file gives 1 row of column_1, column_2 and column_3");
  await look("question");
  await button("Keep the dataset as it is").click();
  assert.deepEqual(await described(), before);

  await field("Read again…").setInputFiles(original);
  await button("Replace the 3 rows").click();
  await page.getByRole("columnheader", { name: "column_1 text" }).waitFor();
  assert.ok(Math.abs(Date.parse((await described()).expires_at) - Date.parse(before.expires_at)) < 60_000);

  await field("Append files").setInputFiles(file("more.csv", "column_1,column_2\n4,d\n"));
  await see("3 rows ·");
  await page.getByText("Misread?").click();
  await field("Read again…").waitFor({ state: "attached" });
  assert.equal(await content("t"), "column_1,column_2\n1,a\n2,b\n4,d\n");
  assert.equal((await (await api("GET", "datasets")).json()).items.length, 1);
});

for (const [method, body, words] of [
  ["PUT", "id\n9\n", "has been changed since"],
  ["DELETE", undefined, "any more"],
]) {
  test(`reading again does not undo another client's ${method}`, async (t) => {
    const { page, api, visit, see, button, look, content } = await open(t);
    await visit("datasets");
    await drop(page, file("t.csv", "id\n1\n"));
    await page.getByRole("link", { name: "t", exact: true }).click();
    await page.getByText("Misread?").click();
    await api(method, "datasets/t", body);
    const theirs = await content("t");
    await button("Read again").click();
    await see(words);
    await look(`overtaken-${method}`);
    assert.equal(await content("t"), theirs);
  });
}

test("skipped rows, replacing, renaming and deleting", async (t) => {
  const { page, visit, see, button, field, look, content, section } = await open(t);
  await visit("datasets");
  await drop(page, file("sales.2024.02.csv", `id,town\n${lines(9, (n) => `${n},Graz`)}9,Riga,extra\n`));
  await button("Bad rows: Set them aside").waitFor();
  await look("bad-row");
  await button("Bad rows: Set them aside").click();
  await page.getByRole("link", { name: "sales.2024.02" }).click();
  await section("Skipped rows").getByRole("cell", { name: "9,Riga,extra" }).waitFor();
  await look("skipped-rows");

  await field("Name").fill("sales");
  await button("Rename").click();
  await page.getByRole("heading", { name: "sales", exact: true }).waitFor();
  await field("Replace with a file").setInputFiles(file("new.csv", "id,town\n1,Oslo\n"));
  await button("Read the file").click();
  await button("Replace the 9 rows").click();
  await see("Oslo");
  assert.equal(await content("sales"), "id,town\n1,Oslo\n");
  await button("Delete").click();
  await see("No datasets yet");
});

test("a warning offers its fix", async (t) => {
  const { page, visit, see, button, content } = await open(t);
  await visit("datasets");
  await drop(page, file("t.csv", "north,south\nGraz,Riga\nLinz,Cork\n"));
  await see("1 warning");
  await page.getByRole("link", { name: "t", exact: true }).click();
  await button("First row: Data").click();
  await see("3 rows ·");
  assert.equal(await content("t"), "column_1,column_2\nnorth,south\nGraz,Riga\nLinz,Cork\n");
});

test("a totals row is listed as skipped, and can be kept", async (t) => {
  const { page, visit, see, button, field, look, section } = await open(t);
  await visit("datasets");
  await drop(page, file("t.csv", "town,amount\nGraz,10\nRiga,25\nCork,7\nTotal,42\n"));
  await page.getByRole("link", { name: "t", exact: true }).click();
  await section("Skipped rows").getByRole("cell", { name: "Total,42", exact: true }).waitFor();
  await look("totals-row");
  await field("Totals rows").selectOption("keep");
  await button("Read again").click();
  await see("4 rows ·");
});

test("each sheet of a workbook can be a dataset", async (t) => {
  const { page, folder, visit, see, button, field, look, content } = await open(t);
  const cell = (text) =>
    `<t:table-row><t:table-cell o:value-type="string"><x:p>${text}</x:p></t:table-cell></t:table-row>`;
  const sheets = ["North", "South"].map(
    (name) => `<t:table t:name="${name}">${cell("town")}${cell(`${name}ampton`)}</t:table>`,
  );
  const spaces = Object.entries({ o: "office", t: "table", x: "text" }).map(
    ([prefix, name]) => `xmlns:${prefix}="urn:oasis:names:tc:opendocument:xmlns:${name}:1.0"`,
  );
  const type =
    'xmlns:office="urn:oasis:names:tc:opendocument:xmlns:office:1.0" office:mimetype="application/vnd.oasis.opendocument.spreadsheet"';
  writeFileSync(
    join(folder, "客户.fods"),
    `<?xml version="1.0"?><office:document ${spaces.join(" ")} ${type}><o:body><o:spreadsheet>${sheets.join("")}</o:spreadsheet></o:body></office:document>`,
  );
  execFileSync("soffice", [`-env:UserInstallation=file://${folder}/office`, "--convert-to", "xlsx", "客户.fods"], {
    cwd: folder,
    env: { ...process.env, LC_ALL: "C.UTF-8" },
    stdio: "pipe",
  });
  await visit("datasets");
  await drop(page, join(folder, "客户.xlsx"));
  await page.getByRole("link", { name: "客户" }).click();
  await see("Choose another under “Sheet”");
  await field("Sheet").selectOption("South");
  await look("sheets");
  await button("Add this sheet as another dataset").click();
  await page.getByRole("link", { name: "客户 South" }).waitFor();
  assert.deepEqual(
    [await content("Ke_Hu"), await content("Ke_Hu_South")],
    ["town\nNorthampton\n", "town\nSouthampton\n"],
  );
});

test("uploads show their queue, can be cancelled, and go on after any lost request or answer", async (t) => {
  const { page, api, visit, see, button, field, look, content, section } = await open(t);
  const text = `id,name\n${lines(30_000, (n) => `${n},name ${n}`)}`;
  // The link drops after the first piece. Once it is back, the answer to another is lost.
  let [pieces, isDown, appends] = [0, true, 0];
  await page.route("**/v1/uploads/*", async (route) => {
    if (route.request().method() !== "PATCH" || ++pieces === 1) return route.continue();
    if (pieces === 4 && !isDown) await route.fetch();
    return isDown || pieces === 4 ? route.abort() : route.continue();
  });
  await visit("datasets");
  await drop(page, [file("large.csv", text), file("unwanted.csv", "id\n1\n")]);
  await see("The link has dropped at 65.5 kB of");
  await see("Waiting its turn");
  await look("queue");
  await button("Cancel", section("Upload of unwanted.csv")).click();
  [pieces, isDown] = [2, false];
  await page.getByRole("link", { name: "large" }).click();
  assert.ok((await content("large")) === text && pieces > 4);

  await page.route("**/rows?upload=*", (route) =>
    appends++ ? route.continue() : route.fetch().then(() => route.abort()),
  );
  await field("Append files").setInputFiles(file("more.csv", "id,name\n-1,last\n"));
  await see("30,001 rows");
  assert.equal(appends, 2);
  assert.deepEqual(
    (await (await api("GET", "datasets")).json()).items.map(({ rows }) => rows),
    [30_001],
  );
  await until(async () => /joind_storage_bytes [0-6]\d{5}\n/.test(await (await api("GET", "../metrics")).text()));
});

test("a file that has changed on disk is named as the cause", async (t) => {
  const { page, folder, visit, see, button, field, content } = await open(t);
  const path = join(folder, "t.csv");
  writeFileSync(path, "id\n1\n");
  await visit("datasets");
  await drop(page, path);
  await page.getByRole("link", { name: "t", exact: true }).click();
  await page.getByText("Misread?").click();
  writeFileSync(path, "id\n1\n22\n");
  await button("Read again").click();
  await see("t.csv has been changed or moved on disk");
  await field("Choose the file again").setInputFiles(path);
  await button("Replace the 1 row").click();
  await see("2 rows ·");
  assert.equal(await content("t"), "id\n1\n22\n");
});

test("hundreds can be searched and sorted, and one imported", async (t) => {
  const { page, folder, visit, see, button, field, look, put, joind, content } = await open(t);
  for (let n = 1; n <= 120; n++) await put(`day_${n}`, `id\n${lines(n === 77 ? 5 : 1, (id) => id)}`);
  mkdirSync(join(folder, "lake"));
  writeFileSync(join(folder, "lake/rates.csv"), "code;rate\nEUR;1,5\n");
  joind("connections", "add", "lake", `file://${folder}/lake`);
  const first = (name) => page.locator("tbody tr:first-child").getByRole("link", { name, exact: true }).waitFor();
  await visit("datasets");
  await see("50 of 120 datasets");
  await button("Rows").click();
  await first("day_77");
  await field("Search names and columns").fill("DAY_11");
  await button("Name").click();
  await first("day_11");
  await see("11 of 120 datasets");

  await page.getByText("Import from a connection").click();
  await field("File or folder").fill("rates.csv");
  await look("list");
  await button("Import").click();
  await page.getByRole("link", { name: "Show rates" }).click();
  await see("EUR");
  assert.equal(await content("rates"), "code,rate\nEUR,1.5\n");
});
