// Builds a join, and shows its output columns before it runs.

import { allDatasets, call, submitAndShow } from "./api.js";
import { copyAsCurl, jobCommand } from "./curl.js";
import { action, checkbox, choice, empty, failure, fill, h, warnings } from "./dom.js";
import { stepControls } from "./step.js";

/** @typedef {import("./step.js").Step} Step */
/** @typedef {import("./step.js").LikelyKey} LikelyKey */

/** What has been built, which is kept while other pages are shown. Datasets go by their names, or else their ids. */
const draft = { from: "", steps: /** @type {Step[]} */ ([]), dropped: /** @type {Set<string>} */ (new Set()) };

/** @type {(dataset: string) => Step} */
const newStep = (dataset) => ({ dataset, type: "left", on: [], normalize: [], multiple: "all" });

class Builder {
  place = h("div", "stack");
  /** @type {Map<string, Promise<{items: LikelyKey[]}>>} */
  likely = new Map();
  drawings = 0;

  /** @param {import("./api.js").Dataset[]} datasets the oldest first */
  constructor(datasets) {
    this.datasets = new Map(datasets.map((dataset) => [dataset.name ?? dataset.id, dataset]));
    this.names = [...this.datasets.keys()];
    if (!draft.steps.length || !this.inputs().every((name) => this.datasets.has(name))) {
      const [first, second = first] = this.names.slice(-2);
      Object.assign(draft, { from: first, steps: [newStep(second)], dropped: new Set() });
    }
  }

  inputs = () => [draft.from, ...draft.steps.map((step) => step.dataset)];

  /** @param {number} n */
  alias(n) {
    const [inputs, name] = [this.inputs(), this.datasets.get(this.inputs()[n])?.name];
    return name && inputs.indexOf(name) === n ? name : `${name ?? "t"}_${n + 1}`;
  }

  /**
   * @param {number} count how many of the joins
   * @returns {import("./api.js").Spec}
   */
  spec(count) {
    const input = (/** @type {number} */ n) => ({
      dataset: this.inputs()[n],
      as: this.alias(n) === this.inputs()[n] ? undefined : this.alias(n),
    });
    const joins = draft.steps.slice(0, count).map(({ type, on, normalize, multiple }, n) => {
      const options = {
        on,
        normalize: normalize.length ? normalize : undefined,
        multiple: multiple === "all" ? undefined : multiple,
      };
      return { ...input(n + 1), type, ...(type === "cross" ? {} : options) };
    });
    return { from: input(0), joins };
  }

  /**
   * The likely keys between join `n`'s dataset and those before it.
   * @param {number} n
   * @param {string[]} left the output columns so far
   */
  async likelyKeys(n, left) {
    const lists = this.inputs()
      .slice(0, n + 1)
      .map(async (dataset, position) => {
        const path = `/v1/datasets/${dataset}/keys?with=${draft.steps[n].dataset}`;
        if (!this.likely.has(path)) this.likely.set(path, call("GET", path));
        const shown = (/** @type {string} */ name) =>
          [`${name}_${this.alias(position)}`, name].find((one) => left.includes(one)) ?? "";
        return ((await this.likely.get(path))?.items ?? []).map((key) => ({ ...key, left: shown(key.left) }));
      });
    const all = (await Promise.all(lists)).flat().filter((key) => key.left);
    const unique = all.filter(
      (key, at) => all.findIndex((other) => other.left === key.left && other.right === key.right) === at,
    );
    return unique.sort((a, b) => b.match_rate - a.match_rate).slice(0, 3);
  }

  /** @type {(id: string, label: string, chosen: string, change: (name: string) => unknown) => HTMLElement} */
  picker = (id, label, chosen, change) =>
    choice(
      id,
      label,
      this.names.map((name) => [name, name]),
      chosen,
      (name) => {
        change(name);
        this.draw();
      },
    );

  /**
   * @param {number} n
   * @param {string[]} left the output columns so far
   */
  async stepCard(n, left) {
    const step = draft.steps[n];
    const right = this.datasets.get(step.dataset)?.columns.map((column) => column.name) ?? [];
    const likely = await this.likelyKeys(n, left);
    step.on = step.on.filter((key) => left.includes(key.left) && right.includes(key.right));
    if (!step.on.length) {
      const shared = left.find((name) => right.includes(name));
      step.on = [{ left: likely[0]?.left ?? shared ?? left[0], right: likely[0]?.right ?? shared ?? right[0] }];
    }
    const from = this.picker("from", "Start with", draft.from, (name) => ((draft.from = name), (step.on = [])));
    const dataset = this.picker(`join-${n}`, n ? "Then join" : "Join", step.dataset, (dataset) =>
      Object.assign(step, { dataset, on: [] }),
    );
    const remove = h(
      "button",
      { class: "quiet", click: () => draft.steps.splice(n, 1) && this.draw() },
      "Remove this join",
    );
    const sides = /** @type {[string, string]} */ ([n ? "the result so far" : this.alias(0), this.alias(n + 1)]);
    const controls = stepControls(`step-${n}`, step, { sides, left, right, likely }, () => this.draw());
    return h("section", "card", h("div", "row fields", n === 0 && from, dataset, n > 0 && remove), ...controls);
  }

  /** @param {import("./api.js").Plan} plan */
  outputCard(plan) {
    const kept = plan.columns.filter(({ name }) => !draft.dropped.has(name)).map(({ name }) => name);
    const spec = {
      ...this.spec(draft.steps.length),
      select: kept.length < plan.columns.length ? kept : undefined,
      report: true,
    };
    const columns = plan.columns.map(({ name, type }, n) => {
      const box = checkbox(`column-${n}`, name, kept.includes(name), (on) => {
        draft.dropped[on ? "delete" : "add"](name);
        this.draw();
      });
      box.append(h("span", "faint", type));
      return box;
    });
    const unused = this.names.findLast((name) => !this.inputs().includes(name)) ?? draft.from;
    const more = h(
      "button",
      { id: "more", click: () => draft.steps.push(newStep(unused)) && this.draw() },
      "Join another dataset",
    );
    const run = action("Run the join", () => submitAndShow(spec), { id: "run", class: "primary" });
    const output = h("fieldset", {}, h("legend", {}, "Output columns"), h("div", "row", ...columns));
    return h(
      "section",
      "card",
      output,
      warnings(plan.warnings),
      h("div", "row", run, more, copyAsCurl(jobCommand(spec))),
    );
  }

  async draw() {
    const [drawing, cards] = [++this.drawings, /** @type {HTMLElement[]} */ ([])];
    // The button holds the job as it was before this change.
    this.place.querySelector("#run")?.setAttribute("disabled", "");
    try {
      /** @type {import("./api.js").Plan} */
      let plan = { columns: this.datasets.get(draft.from)?.columns ?? [], warnings: [] };
      for (let n = 0; n < draft.steps.length && drawing === this.drawings; n++) {
        cards.push(
          await this.stepCard(
            n,
            plan.columns.map((column) => column.name),
          ),
        );
        plan = await call("POST", "/v1/plans", this.spec(n + 1));
      }
      cards.push(this.outputCard(plan));
    } catch (error) {
      cards.push(failure(error));
    }
    if (drawing === this.drawings) fill(this.place, ...cards);
  }
}

export async function joinPage() {
  const [title, datasets] = [h("h1", {}, "Join"), await allDatasets()];
  if (!datasets.length)
    return [title, empty("Nothing to join yet", h("a", { href: "#/datasets" }, "Add some files first"))];
  const builder = new Builder(datasets.reverse());
  await builder.draw();
  return [title, builder.place];
}
