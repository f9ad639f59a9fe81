// A column in doubt is a question, wherever it shows, and one click answers it.

import assert from "node:assert/strict";
import { test } from "node:test";
import { file, open } from "./support.js";

const MARKUP = "<em>town</em>";
const DAYS = "id,day\n1,03/04/2024\n2,01/05/2024\n";
const RATES = "day,rate\n2024-04-03,7\n2024-03-04,8\n";
const [DAY_FIRST, MONTH_FIRST] = ["%d/%m/%Y", "%m/%d/%Y"];

async function asking(t, options) {
  const test = await open(t, options);
  const { page, api, button } = test;
  async function doubtOf(name, column) {
    const { columns } = await (await api("GET", `datasets/${name}`)).json();
    return columns.find((own) => own.name === column).doubt;
  }
  return {
    ...test,
    doubtOf,
    /** The button of the answer that gives a read option this value. The words on it are the server's. */
    async answer(name, column, value, within = page) {
      const { question, answers } = await doubtOf(name, column);
      const { means } = answers.find(({ read }) => Object.values(read).flat().includes(value));
      return button(means, within.getByRole("group", { name: question }));
    },
  };
}

/** Opens the builder on a join of dates in doubt with dates. */
async function refused(t) {
  const test = await asking(t);
  const { put, visit, field, see } = test;
  await put("days", DAYS);
  await put("rates", RATES);
  await visit("join");
  await field("Column of days").selectOption("day");
  await field("Column of rates").selectOption("day");
  await see("The result depends on column day of days.");
  return test;
}

for (const browser of ["chromium", "firefox"]) {
  test(`a dataset's questions stand for its warnings, and are answered without the file, in ${browser}`, async (t) => {
    const { page, put, visit, see, look, content, answer, doubtOf } = await asking(t, { browser });
    await put("t", `day,${MARKUP}\n03/04/2024,Graz\n01/05/2024,NULL\n02/05/2024,Riga\n`);
    await visit("datasets");
    await see("2 questions");
    await page.getByRole("link", { name: "t", exact: true }).click();
    await see(`Column ${MARKUP}:`);
    const { question, answers } = await doubtOf("t", "day");
    assert.deepEqual(
      await page.getByRole("group", { name: question }).getByRole("button").allInnerTexts(),
      answers.map(({ means }) => means),
    );
    assert.deepEqual([await page.locator(".notice").count(), await page.locator("main em").count()], [2, 0]);
    await look(`questions-${browser}`);

    await (await answer("t", "day", DAY_FIRST)).press("Enter");
    await page.getByRole("columnheader", { name: "day date" }).waitFor();
    await (await answer("t", MARKUP, "NULL")).click();
    await page.getByRole("cell", { name: "null", exact: true }).waitFor();
    assert.equal(await content("t"), `day,${MARKUP}\n2024-04-03,Graz\n2024-05-01,\n2024-05-02,Riga\n`);
  });
}

test("an upload asks at once, also on a narrow screen, and may be answered later", async (t) => {
  const { page, visit, button, look, content, section, answer } = await asking(t, {
    viewport: { width: 360, height: 760 },
  });
  await visit("datasets");
  await page.getByLabel("Drop files here").setInputFiles([file("now.csv", DAYS), file("later.csv", DAYS)]);
  const [now, later] = ["now", "later"].map((name) => section(`Questions about ${name}`));
  await later.waitFor();
  await look("upload-questions");
  await button("Answer later", later).click();
  await later.waitFor({ state: "detached" });
  await (await answer("now", "day", MONTH_FIRST, now)).click();
  await now.waitFor({ state: "detached" });
  assert.deepEqual([await content("now"), await content("later")], ["id,day\n1,2024-03-04\n2,2024-01-05\n", DAYS]);
});

test("an answer is not applied to rows that another client has added since", async (t) => {
  const { api, put, visit, see, look, content, answer } = await asking(t);
  await put("t", DAYS);
  await visit("datasets/t");
  await see("Column day:");
  await api("POST", "datasets/t/rows", "id,day\n3,06/07/2024\n");
  await (await answer("t", "day", DAY_FIRST)).click();
  await see("has been changed since");
  await look("answer-overtaken");
  assert.equal(await content("t"), `${DAYS}3,06/07/2024\n`);
});

test("a read-only key sees the question, and cannot answer", async (t) => {
  const { put, visit, see, button, field, joind, answer } = await asking(t);
  await put("t", DAYS);
  const dayFirst = await answer("t", "day", DAY_FIRST);
  const key = joind("keys", "create", "--workspace", "default", "--read-only");
  await visit("datasets/t");
  await field("API key").fill(key);
  await button("Continue").click();
  await see("so it cannot answer");
  assert.ok(await dayFirst.isDisabled());
});

test("the builder asks in the join that depends on a doubt, and goes on with the answer", async (t) => {
  const { page, button, look, resultAsCsv, section, answer } = await refused(t);
  await page.getByRole("checkbox", { name: "rate integer" }).waitFor();
  await look("builder-question");
  await (await answer("days", "day", DAY_FIRST, section("Join 1"))).click();
  await page.getByRole("checkbox", { name: "day date" }).waitFor();
  assert.equal(await page.getByRole("alert").count(), 0);
  await button("Run the join").click();
  assert.equal(await resultAsCsv(), "id,day,rate\n1,2024-04-03,7\n2,2024-05-01,\n");
});

test("a job that was refused runs as soon as its question is answered", async (t) => {
  const { button, resultAsCsv, section, answer } = await refused(t);
  await button("Run the join").click();
  await (await answer("days", "day", MONTH_FIRST, section("Result"))).click();
  assert.equal(await resultAsCsv(), "id,day,rate\n1,2024-03-04,8\n2,2024-01-05,\n");
});

test("text that reads as a number says so, and is filtered by its value", async (t) => {
  const { page, put, visit, button, field, resultAsCsv } = await open(t);
  await put("t", "id,price\n1,$95\n2,$120\n");
  await visit("datasets/t");
  await page.getByRole("columnheader", { name: /^price text, reads as (integer|decimal)$/ }).waitFor();
  await visit("join");
  await button("Remove this join").click();
  await page.getByRole("checkbox", { name: "price text, reads as" }).waitFor();
  await page.getByText("Filter, stack or split it").click();
  await button("Filter its rows").click();
  await field("Column").selectOption("price");
  await field("Test").selectOption("is more than");
  await field("Value").fill("100");
  await button("Run").click();
  assert.equal(await resultAsCsv(), "id,price\n2,$120\n");
});

test("a stack whose parts name a column differently is totalled only where that is allowed", async (t) => {
  const { page, put, visit, button, field, look, resultAsCsv } = await open(t);
  await put("march", "id,refund\n2,6\n");
  await put("april", "id,amount\n1,5\n");
  await visit("join");
  await button("Remove this join").click();
  await page.getByText("Filter, stack or split it").click();
  await button("Stack it with other datasets").click();
  await page.getByRole("checkbox", { name: "april" }).check();
  await page.getByRole("checkbox", { name: "amount integer" }).waitFor();
  await page.getByText("Filter or total the rows").click();
  await button("Totals by group").click();
  await field("Total of").selectOption("amount");
  await field("Add a total").selectOption("sum");
  await page.getByRole("alert").waitFor();
  await look("stack-refused");
  await page.getByRole("checkbox", { name: "Allow columns that only some have" }).check();
  await button("Run").click();
  assert.equal(await resultAsCsv(), "rows,sum_amount\n2,5\n");
});
