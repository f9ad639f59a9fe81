// Each task that the builder unfolds, from its controls to the rows that it gives.

import assert from "node:assert/strict";
import { test } from "node:test";
import { lines, LONG_ID, open } from "./support.js";

/** Opens the builder on the last two of `tables`. */
async function building(t, tables) {
  const test = await open(t);
  const { page, put, visit, button, resultAsCsv } = test;
  for (const [name, text] of Object.entries(tables)) await put(name, text);
  await visit("join");
  await page
    .getByRole("checkbox", { name: /integer$|text$/ })
    .first()
    .waitFor();
  return {
    ...test,
    /** Unfolds the extra with this title, and gives its section. */
    async add(title, within = page) {
      const offer = within.locator("details", { has: page.locator(`button:text-is("${title}")`) }).first();
      await offer.evaluate((details) => (details.open = true));
      await button(title, offer).click();
      return within.getByRole("region", { name: title, exact: true }).first();
    },
    async result() {
      await page.getByRole("button", { name: /^Run( the join)?$/ }).click();
      return resultAsCsv();
    },
  };
}

const ORDERS = `id,customer,day,amount\n1,a,2025-01-05,10.00\n2,b,2025-01-20,2.50\n3,a,2025-02-01,5.25\n4,O'Neil,2025-02-02,1.00\n`;
const CUSTOMERS = "customer,town\na,Graz\nb,Riga\nO'Neil,Cork\n";

test("filters, and choosing, renaming, ordering and computing columns, across a reload and a failed request", async (t) => {
  const { page, add, field, button, see, look, result } = await building(t, { orders: ORDERS, customers: CUSTOMERS });
  const before = await add("Filter its rows");
  await field("Column", before).selectOption("customer");
  await field("Test", before).selectOption("is not");
  await field("Value", before).fill("O'Neil");
  const after = await add("Filter the joined rows");
  await field("Column", after).selectOption("day");
  await field("Test", after).selectOption("is at least");
  await field("Value", after).fill("2025-01-20");
  for (const name of ["day date", "customer text"]) await page.getByRole("checkbox", { name }).uncheck();
  await page.getByText("Rename, order and compute").click();
  await field("Name of town").fill("City");
  await button("Move City up").click();
  await button("Add a computed column").click();
  await field("Formula").fill("amont * 2");
  await see('Did you mean "amount"');
  await page.route("**/v1/plans", (route) => route.abort(), { times: 1 });
  await field("Formula").fill("amount * 2");
  await button("Try again").click();
  await field("Name of the formula").fill("double");
  await page.reload();
  const sorting = await add("Sort");
  await field("Order", sorting).selectOption("desc");
  await look("columns");
  assert.equal(await result(), "id,City,amount,double\n3,Graz,5.25,10.50\n2,Riga,2.50,5.00\n");
});

test("stacking, totals by group, and saving", async (t) => {
  const march = "id,customer,day,amount\n5,a,2025-03-01,7.00\n";
  const { page, add, field, look, result, content } = await building(t, {
    more: march,
    orders: ORDERS,
    customers: CUSTOMERS,
  });
  await (await add("Stack it with other datasets")).getByRole("checkbox", { name: "more" }).check();
  const totals = await add("Totals by group");
  for (const name of ["town", "day_year"]) await totals.getByRole("checkbox", { name }).check();
  await field("Add a total").selectOption("sum");
  await field("Name of the dataset", await add("Save as a dataset")).fill("totals");
  await look("totals");
  const expected = "town,day_year,rows,sum_amount\nGraz,2025,3,22.25\nRiga,2025,1,2.50\nCork,2025,1,1.00\n";
  assert.deepEqual([await result(), await content("totals")], [expected, expected]);
  await page.getByText("Make one row for each town and day_year.").waitFor();
});

const PRICES = "customer,since,price\na,2025-01-01,71\na,2025-01-31,72\nb,2025-01-22,73\n";
for (const [title, prices] of [
  ["As of a date", ["71", "", "72", ""]],
  ["Window on dates or amounts", ["", "73", "72", ""]],
  ["Best row", ["72", "73", "72", ""]],
]) {
  test(title, async (t) => {
    const { add, look, result } = await building(t, { orders: ORDERS, prices: PRICES });
    await add(title);
    await look(title);
    const rows = (await result()).trim().split("\n").slice(1);
    assert.deepEqual(
      rows.map((row) => row.split(",").at(-1)),
      prices,
    );
  });
}

test("a window on amounts, and a fallback rule", async (t) => {
  const paid = "customer,paid,ref\na,10.40,x\nb,9.00,2\n";
  const { add, field, see, look, result, section } = await building(t, { orders: ORDERS, paid });
  await field("Column of orders").selectOption("customer");
  await field("Column of paid").selectOption("customer");
  const window = await add("Window on dates or amounts");
  await field("Compared with, in orders", window).selectOption("amount");
  await field("In paid", window).selectOption("paid");
  await field("or above", window).fill("0.5");
  await add("Fallback rules");
  await field("Column of orders", section("Rule 2")).selectOption("id");
  await field("Column of paid", section("Rule 2")).selectOption("ref");
  await look("fallback");
  assert.match(await result(), /10.40,x,1\n.*9.00,2,2\n.*,,,\n/);
  await see("Rule 1 matched 1 row. Rule 2 matched 1 row.");
});

test("comparing two versions", async (t) => {
  const { add, see, result } = await building(t, {
    old: "id,town\n1,Graz\n2,Riga\n4,x\n",
    new: "id,town\n1,Linz\n3,Cork\n4,y\n",
  });
  await add("Compare two versions");
  assert.match(
    await result(),
    /^id,town,town_new,changes,found_in\n1,Graz,Linz,"\[""town""\]",both\n2,.*left_only\n.*\n3,.*right_only\n$/,
  );
  await see("Something differs in 2 matched rows: town in 2.");
});

test("a fuzzy join's threshold is dragged beside its weakest matches and near misses", async (t) => {
  const firms = "name\nKestrel Marine AS\nNordwind Logistik GmbH\nCamber Yard Bergen\n";
  const payees = "payee\nKestral Marine\nNORDWIND LOGISTIK G.m.b.H.\nOslo Cambers\n";
  const { page, add, field, see, look, result, section } = await building(t, { payees, firms });
  await add("Similar text");
  await section("Weakest matches").getByText("Kestral Marine").waitFor();
  await section("Near misses").getByText("Oslo Cambers").waitFor();
  await look("fuzzy");
  await field("Threshold").hover({ position: { x: 300, y: 50 } });
  const { x, y, width } = await field("Threshold").boundingBox();
  await page.mouse.down();
  await page.mouse.move(x + width * 0.95, y + 50, { steps: 4 });
  await page.mouse.up();
  await see("Matched: 1 of 3 rows.");
  await section("Near misses").getByText("Kestral Marine").waitFor();
  assert.match(await result(), /Kestral Marine,,\n.*GmbH,1/);
  await see("with a score of 0.9");
  await see("Weakest matches");
  await look("fuzzy-report");
});

test("a join that would explode is held back", async (t) => {
  const hot = `k\n${lines(3000, () => "same")}`;
  const { api, button, see, look, result } = await building(t, { a: hot, b: hot });
  await see("This join would give 9,000,000 rows");
  await button("Run the join").click();
  await button("Run it anyway").waitFor();
  await look("explosion");
  assert.deepEqual((await (await api("GET", "jobs")).json()).items, []);
  await button("Use only the first match").first().click();
  assert.equal(await result(), hot);
});

test("a later join's key stays when its column goes, and unticked columns return with other tables", async (t) => {
  const towns = "name,land\nGraz,AT\nRiga,LV\n";
  const { page, button, field, see, look, result, section } = await building(t, {
    towns,
    orders: ORDERS,
    customers: CUSTOMERS,
  });
  await page.getByRole("checkbox", { name: "day date" }).uncheck();
  await button("Join another dataset").click();
  await page.getByRole("checkbox", { name: "land text", checked: true }).waitFor();
  await section("Join 1").getByText("Has a match", { exact: false }).first().click();
  await section("Join 2").getByRole("alert").getByText('There is no column "town"').waitFor();
  assert.equal(await field("Column of the result so far").inputValue(), "town");
  await look("missing-key");
  await section("Join 1").getByText("All on the left").click();
  assert.match(await result(), /^id,customer,amount,town,name,land\n1,a,10.00,Graz,Graz,AT\n/);

  await page.getByRole("link", { name: "Join", exact: true }).click();
  await page.getByRole("checkbox", { name: "land text", checked: true }).waitFor();
  // The table is chosen at the worst moment: the page has seen that columns are gone, and is about to drop them.
  await field("Join").evaluate((select) => {
    const observer = new MutationObserver(() => {
      if (!document.body.textContent.includes("There is no column")) return;
      observer.disconnect();
      select.value = "towns";
      select.dispatchEvent(new Event("change"));
    });
    observer.observe(document.body, { childList: true, subtree: true });
  });
  await button("Remove this join").last().click();
  await see("No two columns have a value in common");
  await page.getByRole("checkbox", { name: "day date", checked: true }).waitFor();
});

test("any job opens in the builder, and runs on another file", async (t) => {
  const { page, api, put, visit, button, field, see, look, result } = await building(t, {
    orders: ORDERS,
    customers: CUSTOMERS,
  });
  await put("february", "id,customer,day,amount\n9,b,2025-02-09,3.00\n");
  const body = `{"from": "orders", "where": "orders.amount > $least", "params": {"least": 2}, "save_as": "once",
    "joins": [{"query": {"from": "customers", "where": "town <> 'x'"}, "as": "c", "on": "customer", "strategy": "partitioned"},
      {"rows": [{"big": ${LONG_ID}}], "as": "r", "type": "cross"}], "select": ["orders.id", "c.*", "big"]}`;
  const job = await (await api("POST", "jobs?wait=60", body)).json();
  await visit(`jobs/${job.id}`);
  await see("the rows of a query (Start with customers.");
  await button("Open in the builder").click();
  await page.getByRole("option", { name: "amount" }).first().waitFor({ state: "attached" });
  await field("Start with").selectOption("february");
  await page.getByText("Edit as JSON").click();
  const json = field("The job, with every option that the API has");
  await json.fill((await json.inputValue()).replace('"least": 2', '"least": 1'));
  await look("opened");
  await button("Use this JSON").click();
  await json.waitFor({ state: "hidden" });
  assert.equal(await result(), `id,customer,town,big\n9,b,Riga,${LONG_ID}\n`);
  const [{ spec }] = (await (await api("GET", "jobs")).json()).items;
  assert.deepEqual([spec.params, spec.joins[0].strategy, spec.save_as], [{ least: 1 }, "partitioned", undefined]);
});
