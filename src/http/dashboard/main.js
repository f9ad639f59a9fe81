// Shows the page that the address names, and asks for a key where the server wants one.

import { events, hasKey, setKey } from "./api.js";
import { joinPage } from "./builder.js";
import { datasetPage } from "./dataset.js";
import { failure, fill, h, loading } from "./dom.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { addAll, datasetsPage } from "./uploads.js";

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const forget = /** @type {HTMLElement} */ (document.getElementById("forget-key"));

function show() {
  const [, section = "datasets", id] = location.hash.match(/^#\/(datasets|join|jobs)(?:\/(\w[\w-]*))?$/) ?? [];
  for (const link of document.querySelectorAll("nav a"))
    link.ariaCurrent = link.getAttribute("href") === `#/${section}` ? "page" : null;
  forget.hidden = !hasKey();
  document.title = `${section[0].toUpperCase()}${section.slice(1)} · joind`;
  const page = async () => {
    if (section === "join") return joinPage();
    if (section === "jobs") return id ? jobPage(id) : jobsPage();
    return id ? datasetPage(id) : datasetsPage();
  };
  fill(main, loading(page));
}

function askForKey() {
  if (document.getElementById("key")) return;
  const input = h("input", {
    id: "key",
    type: "password",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    autocomplete: "off",
  });
  /** @param {Event} event */
  const submit = (event) => {
    event.preventDefault();
    setKey(input.value.trim());
    show();
  };
  const field = h("div", "field", h("label", { for: "key", class: "faint" }, "API key"), input);
  const help = h(
    "p",
    "faint",
    "Whoever runs it makes one with ",
    h("code", {}, "joind keys create"),
    ". It is kept until this tab is closed.",
  );
  const refused = hasKey() && failure("That key is unknown or revoked.");
  fill(
    main,
    h(
      "form",
      { class: "card", submit },
      h("h1", {}, "This server needs a key"),
      help,
      refused,
      h("div", "row fields", field, h("button", "primary", "Continue")),
    ),
  );
  input.focus();
}

events.addEventListener("unauthorized", askForKey);
forget.addEventListener("click", () => {
  setKey(null);
  location.reload();
});
addEventListener("hashchange", () => {
  show();
  main.focus({ preventScroll: true });
});
addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  if (!event.dataTransfer?.files.length) return;
  location.hash = "#/datasets";
  addAll(event.dataTransfer.files);
});
show();
