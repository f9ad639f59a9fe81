// The whole path from files to a corrected join, in each browser, and on a phone.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { file, HOSTILE, LONG_ID, open } from "./support.js";

for (const browser of ["chromium", "firefox"]) {
  test(`from two files to a corrected join, with every cell as text, in ${browser}`, async (t) => {
    const { page, folder, visit, see, button, field, look, downloaded, resultAsCsv, pasteCurl } = await open(t, {
      browser,
    });
    await visit("datasets");
    await see("No datasets yet");
    await page
      .getByLabel("Drop files here")
      .setInputFiles([
        file(
          "orders 2025.csv",
          `id,buyer's name,${HOSTILE}\n${LONG_ID},Acme,${HOSTILE}\n2,BOLT,x\n3,Acme,y\n4,Nobody,z\n`,
        ),
        file("firms.csv", "firm;town;zip\nAcme;K\xf6ln;50667\nBolt;Graz;8010\nIdle;Riga;1050\n"),
      ]);
    await see("not valid UTF-8");
    await look(`upload-refused-${browser}`);
    await button("Encoding: Western (1252)").click();
    await page.getByRole("link", { name: "firms" }).click();
    await see("Köln");
    await page.getByText("Misread?").click();
    await field("Type of zip").selectOption("text");
    await look(`dataset-${browser}`);
    await button("Read again").click();
    await page.getByRole("columnheader", { name: "zip text" }).waitFor();

    await page.getByRole("link", { name: "Join", exact: true }).click();
    await button("buyer's name = firm 50% match").waitFor();
    await page.getByRole("checkbox", { name: "town" }).waitFor();
    await look(`builder-${browser}`);
    await pasteCurl();
    await button("Run the join").click();
    assert.equal(await resultAsCsv(), readFileSync(join(folder, "orders_2025_firms.csv"), "utf8"));
    await page.getByRole("cell", { name: LONG_ID }).waitFor();
    await page.getByRole("cell", { name: HOSTILE }).waitFor();
    assert.equal(await page.locator("main img").count(), 0);
    const left = await downloaded(button("Download the unmatched rows of orders_2025"));
    assert.deepEqual(
      [left.name, left.text],
      ["orders_2025_unmatched.csv", `id,buyer's name,${HOSTILE}\n2,BOLT,x\n4,Nobody,z\n`],
    );
    const right = await downloaded(button("Download the unmatched rows of firms"));
    assert.equal(right.text, "firm,town,zip\nBolt,Graz,8010\nIdle,Riga,1050\n");

    await button("Rerun with this").click();
    await see("75%");
    assert.match(await resultAsCsv(), /\n2,BOLT,x,Bolt,Graz,8010\n/);
  });
}

test("with a key, by keyboard, with long names, on a narrow screen in the dark", async (t) => {
  const phone = { viewport: { width: 360, height: 760 }, colorScheme: "dark" };
  const { page, visit, see, button, field, look, put, joind, downloaded } = await open(t, phone);
  const [name, column] = ["quarterly_".repeat(12), "W".repeat(90)];
  await put("a", `id,${column}\n${LONG_ID},1\n2,2\n`);
  await put(name, `id,${column}\n2,7\n`);
  const key = joind("keys", "create", "--workspace", "default");
  async function tabTo(target) {
    await target.waitFor();
    for (let n = 0; n < 80 && !(await target.evaluate((element) => element === document.activeElement)); n++)
      await page.keyboard.press("Tab");
  }
  await visit("join");
  for (const [typed, answer] of [
    ["wrong", "That key is unknown"],
    [key, "Rows to keep"],
  ]) {
    await page.locator("input:focus").waitFor();
    await look("narrow-key");
    await page.keyboard.type(`${typed}\n`);
    await see(answer);
  }
  await see("Workspace default");
  await tabTo(page.getByRole("radio", { name: "All on the left" }));
  await page.keyboard.press("ArrowRight");
  await see("have in common, with");
  await page.getByText("More ways to match").click();
  for (const extra of ["Window on dates or amounts", "Checks"]) await button(extra).click();
  await look("narrow-builder");
  await button("Remove: Window on dates or amounts").click();
  await button("Start over").click();
  await see("Rows to keep");
  await tabTo(button("Run the join"));
  await page.keyboard.press("Enter");
  await page.locator("code", { hasText: LONG_ID }).waitFor();
  await look("narrow-report");
  await field("Format").selectOption("jsonl");
  assert.match((await downloaded()).text, new RegExp(`^{"id":${LONG_ID},`));
  for (const [route, text] of [
    ["jobs", "succeeded"],
    ["datasets", "2 of 2"],
    [`datasets/${name}`, "Append files"],
  ]) {
    await visit(route);
    await see(text);
    await look(`narrow-${route.slice(0, 9).replace("/", "-one")}`);
  }
});

test("a read-only key is shown, and nothing that was begun under another key is left", async (t) => {
  const { page, visit, see, button, field, put, joind } = await open(t);
  await put("a", "id\n1\n");
  const [writer, reader] = [["sales"], ["default", "--read-only"]].map((words) =>
    joind("keys", "create", "--workspace", ...words),
  );
  await visit("datasets");
  await field("API key").fill(writer);
  await button("Continue").click();
  await see("Workspace sales");
  await page.getByLabel("Drop files here").setInputFiles(file("secret.csv", "id\n\xff\n"));
  await button("Read again").waitFor();
  await button("Forget key").click();
  await field("API key").fill(reader);
  await button("Continue").click();
  await see("read-only key");
  await see("1 of 1 dataset");
  assert.equal(await page.getByText(/secret.csv|Drop files/).count(), 0);
  await visit("join");
  await see("Rows to keep");
  assert.ok(await button("Run the join").isDisabled());
});
