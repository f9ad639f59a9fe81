// Shows the screen that the address names, and asks for a key where the server wants one.

import { BuilderPage } from "./builder/page.js";
import { call } from "./core/api.js";
import { onUpdate, state, switchKey, update } from "./core/store.js";
import { html, render, useEffect, useLoad, useState } from "./core/view.js";
import { count } from "./core/words.js";
import { DatasetsPage } from "./datasets/list.js";
import { DatasetPage } from "./datasets/page.js";
import { addAll } from "./datasets/queue.js";
import { JobsPage } from "./jobs/list.js";
import { JobPage } from "./jobs/page.js";
import { Quiet, Text } from "./ui/controls.js";
import { Failure, Loading } from "./ui/notices.js";

/** @type {Record<string, {title: string, All: unknown, One?: unknown}>} */
const SECTIONS = {
  datasets: { title: "Datasets", All: DatasetsPage, One: DatasetPage },
  join: { title: "Join", All: BuilderPage },
  jobs: { title: "Jobs", All: JobsPage, One: JobPage },
};

function KeyForm() {
  const [key, setKey] = useState("");
  useEffect(() => document.querySelector("input")?.focus(), []);
  /** @param {Event} event */
  function submit(event) {
    event.preventDefault();
    switchKey(key.trim());
  }
  return html`
    <form class="card" onSubmit=${submit}>
      <h1>This server needs a key</h1>
      <p class="faint">Whoever runs it makes one with <code>joind keys create</code>. It is kept until this tab is closed.</p>
      <${Failure} error=${state.key && "That key is unknown or revoked."} />
      <div class="row fields">
        <${Text} label="API key" type="password" required pattern=${"\\s*[!-~]+\\s*"} value=${key} change=${setKey} />
        <button class="primary">Continue</button>
      </div>
    </form>`;
}

/** @param {{section: string}} props */
const Header = ({ section }) => html`
  <header>
    <span class="brand"><img src="/dashboard/icon.svg" alt="" width="28" height="28" />joind</span>
    <nav aria-label="Sections">
      ${Object.entries(SECTIONS).map(
        ([name, { title }]) =>
          html`<a href=${`#/${name}`} aria-current=${name === section ? "page" : undefined}>${title}</a>`,
      )}
    </nav>
    <span class="aside">
      ${state.uploads.length > 0 && html`<a href="#/datasets" class="badge running">${count(state.uploads.length, "upload")}</a>`}
      ${state.workspace && html`<span class="faint workspace" title=${state.workspace}>Workspace ${state.workspace}</span>`}
      ${state.isReadOnly && html`<span class="badge warning">read-only key</span>`}
      ${state.key && html`<${Quiet} click=${() => switchKey(null)}>Forget key<//>`}
      <a href="/docs/">API</a>
    </span>
  </header>`;

function App() {
  const [, redraw] = useState({});
  onUpdate(() => redraw({}));
  const [, section = "datasets", id] = state.route.match(/^#\/(datasets|join|jobs)(?:\/(\w[\w-]*))?$/) ?? [];
  const { title, All, One = All } = SECTIONS[section];
  useEffect(() => void (document.title = `${title} · joind`), [title]);
  const caller = useLoad(async () => {
    const { workspace, read_only } = await call("GET", "/v1/me");
    update({ workspace, isReadOnly: read_only });
    return workspace;
  }, []);
  const screen = () => html`<${id ? One : All} key=${state.route} id=${id} />`;
  return html`
    <${Header} section=${section} />
    <main class="stack" tabindex="-1">${state.needsKey ? html`<${KeyForm} />` : html`<${Loading} from=${caller}>${screen}<//>`}</main>`;
}

render(html`<${App} />`, document.body);

addEventListener("hashchange", () => {
  update({ route: location.hash });
  scrollTo(0, 0);
  document.querySelector("main")?.focus({ preventScroll: true });
});
addEventListener(
  "beforeunload",
  (event) => state.uploads.some(({ status }) => status !== "failed") && event.preventDefault(),
);
addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  if (!event.dataTransfer?.files.length || state.needsKey || state.isReadOnly) return;
  location.hash = "#/datasets";
  addAll([...event.dataTransfer.files]);
});
