// The data sets: finding them, and looking at one.

import { get, withQuery } from "./api.js";
import { h } from "./dom.js";
import { count, epsilon } from "./format.js";
import { contextGraph } from "./graph.js";
import {
  back, badge, budget, card, chips, empty, facts, heading, icon, load, paged, presence, prose,
  sealedNote, table,
} from "./parts.js";

const TYPING_MS = 200;
const NAMED_COLUMNS = 6;

export async function cataloguePage({ query, signal }) {
  const results = h("div.stack");
  const input = h("input", {
    type: "search", value: query.q, maxlength: 2000, "aria-label": "Search the catalogue",
    placeholder: "Search by subject or by column",
  });
  const search = () => load(results, async () => {
    const q = input.value.trim();
    return found((await get("/v1/datasets", { q, limit: 60 })).datasets, q);
  });
  let timer;
  input.addEventListener("input", () => {
    history.replaceState(null, "", withQuery("#/catalogue", { q: input.value }));
    clearTimeout(timer);
    timer = setTimeout(() => signal.aborted || search(), TYPING_MS);
  });
  await search();
  return [
    heading("Catalogue", "What the owners declare, and what privacy budget they have left. No rows."),
    h("div.search", { role: "search" }, icon("search"), input),
    results,
  ];
}

function found(datasets, phrase) {
  if (!datasets.length) {
    return card(null, phrase
      ? empty("search", "Nothing matches", `No data set resembles “${phrase}”. Try other words, or a column's name.`)
      : empty("catalogue", "No data set yet", prose("A provider lists one with `assay node add`.")));
  }
  return [
    h("p.muted.small", { role: "status" }, count(datasets.length, "data set"), phrase && ", best match first"),
    paged(datasets, 60, (shown) => h("div.tiles", shown.map(tile))),
  ];
}

function tile(dataset) {
  const names = dataset.columns.map((column) => column.name);
  const more = names.length - NAMED_COLUMNS;
  return h("article.card.tile",
    h("div.spread", h("h2", h("a", { href: `#/datasets/${dataset.dataset}` }, dataset.name)), presence(dataset.online)),
    h("p.muted.small", dataset.title && dataset.title !== dataset.name && `${dataset.title} · `, `held by ${dataset.provider}`),
    chips([...names.slice(0, NAMED_COLUMNS), ...(more > 0 ? [`+${more}`] : [])]),
    dataset.why.length > 0 && h("p.small.why", dataset.why.join("; ")),
    budget(dataset));
}

export async function datasetPage({ id }) {
  const dataset = await get(`/v1/datasets/${id}`);
  const uses = h("a.button", { href: withQuery("#/ledger/shares", { provider: dataset.provider }) }, "Who used it");
  const predict = ({ name, role, type }) => ["feature", "outcome"].includes(role) &&
    ["number", "category"].includes(type) &&
    h("a", { href: withQuery("#/ask", { target: name }), "aria-label": `Predict ${name}` }, "Predict");
  return [
    back("#/catalogue", "Catalogue"),
    heading(dataset.name, dataset.description || dataset.title, uses),
    h("div.split.wide-first",
      card("Context graph",
        h("p.muted.small", "Its heaviest terms, joined where they occur together. Terms from rows carry noise."),
        dataset.graph.vertices.length
          ? contextGraph(dataset.graph, innerWidth < 640)
          : empty("network", "No terms", "The owner has declared nothing that gives a term.")),
      h("div.stack",
        card("Privacy budget", budget(dataset),
          h("p.muted.small", "Jobs are counted at ε = 1, and δ is 0.00001. ε grows more slowly with each job."),
          dataset.assumption && sealedNote(dataset),
          dataset.batches.length > 1 && facts(dataset.batches.map((batch, at) =>
            [`Batch ${at + 1}`, `ε ${epsilon(batch.epsilon_spent)} of ${epsilon(batch.epsilon_limit)}`]))),
        card("About", facts([
          ["Provider", [dataset.provider, " ", presence(dataset.online)]],
          ["Version", dataset.version],
          ["Protects", dataset.privacy_unit ? `each ${dataset.privacy_unit}` : "each row"],
          dataset.site && ["Site", dataset.site.join(", ")],
        ])))),
    card("Columns", table([
      ["Name", (column) => h("strong", column.name)],
      ["Type", (column) => column.type],
      ["Role", (column) => badge(column.role), "optional"],
      ["Unit", (column) => column.unit ?? "–"],
      ["", predict, "number"],
    ], dataset.columns, true)),
  ];
}
