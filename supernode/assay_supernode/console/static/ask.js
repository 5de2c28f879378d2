// Putting a question: the form, what it would cost, and earlier requests.

import { get, post, upload } from "./api.js";
import { h } from "./dom.js";
import { count, epsilon, moment, number, whole } from "./format.js";
import {
  action, allowance, badge, card, chips, empty, facts, field, fileInput, heading, load, notice, purpose, table,
} from "./parts.js";
import { queriesOf } from "./predictions.js";

export async function askPage({ session, query }) {
  const title = heading("Ask", "The owners train one model together. Their rows stay where they are.");
  if (!session.roles.includes("requester")) {
    return [title, card(null, empty("ask", "This token cannot ask", `${session.name} is not admitted as a requester.`))];
  }
  const [{ requests }, { datasets }] = await Promise.all([get("/v1/requests"), get("/v1/datasets")]);
  const cost = h("div.stack", { "aria-live": "polite" });
  const reset = () => load(cost, async () =>
    empty("search", "See the cost first", "A preview is free. It shows who would join, and what each would spend."));
  const form = questionForm(query, datasets, session.models);
  form.addEventListener("input", reset);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    await load(cost, () => preview(new FormData(form)), "This cannot be asked");
    cost.scrollIntoView({ block: "nearest" });
  });
  await reset();
  return [title, h("div.split", form, card("Cost", cost)), card("Earlier requests", earlier(requests))];
}

function questionForm(query, datasets, models) {
  const columns = new Set(datasets.flatMap((one) => one.columns.map((column) => column.name)));
  const text = (name, more) => h("input", { name, autocomplete: "off", ...more });
  const lines = (name) => h("textarea", { name, rows: 2 });
  const file = fileInput();
  file.name = "queries";
  return h("form.card.stack", h("h2", "Question"),
    h("div.pair",
      field("Column to predict", text("target", { required: true, maxlength: 200, list: "columns", value: query.target })),
      field("Privacy cost, ε", text("epsilon", { type: "number", required: true, min: 0.01, max: 64, step: "any", value: 1 }))),
    h("datalist", { id: "columns" }, [...columns].slice(0, 500).map((value) => h("option", { value }))),
    field("Kind of data", text("about", { maxlength: 2000 }), "Optional. For instance: gas turbine emissions."),
    field("Join on", text("join", { maxlength: 200, list: "columns" }),
      "Optional. An id, such as a lot number, by which owners join their different columns."),
    field("Purpose", text("purpose", { maxlength: 200 }), "The owners see it, and it stays on the chain."),
    field("Queries", file, "Optional. CSV, Excel, Parquet, JSON Lines or NPZ. This supernode reads the file and does not keep it."),
    h("details", h("summary", "More options"), h("div.stack",
      h("div.pair",
        field("Model", h("select", { name: "model" }, models.map((kind) => h("option", kind)))),
        field("Rounds", text("rounds", { type: "number", min: 1, max: 200, placeholder: "The model's choice" }))),
      h("div.pair",
        field("Fewest organisations", text("min_organisations", { type: "number", min: 1, placeholder: "Any number" })),
        field("Providers that are away", h("select", { name: "absent" },
          h("option", { value: "wait" }, "Wait for them"), h("option", { value: "skip" }, "Train without them")))),
      field("Features", lines("features"), "One a line. By default the queries' columns, or all that fit."),
      field("Columns to leave out", lines("exclude"), "One a line."),
      field("Labels", lines("labels"), "One a line. Naming labels makes it a classification."))),
    h("div.row", h("button.primary", "Preview the cost")));
}

async function preview(form) {
  const lines = (name) => form.get(name).split("\n").map((line) => line.trim()).filter(Boolean);
  const queries = form.get("queries").name ? await upload(form.get("queries")) : null;
  const outline = queries && (await post("/v1/tables", queries));
  const ask = {
    target: form.get("target").trim(), about: form.get("about"), purpose: form.get("purpose"),
    epsilon: Number(form.get("epsilon")), model: form.get("model"), rounds: Number(form.get("rounds")) || null,
    features: lines("features"), exclude: lines("exclude"), labels: lines("labels"),
    min_organisations: Number(form.get("min_organisations")) || null, skip_absent: form.get("absent") === "skip",
    query_columns: outline?.columns ?? [], join: form.get("join").trim() || undefined,
  };
  const plan = await post("/v1/previews", ask);
  // Queries that the model could not answer are refused here, before anything is spent.
  if (queries) await post("/v1/tables", { ...queries, features: plan.columns.slice(1) });
  const trouble = h("div");
  // A request that was shown as free fails rather than spends, whatever has changed since.
  const submit = async () => {
    const { id } = await post("/v1/requests", { ...ask, cached_only: plan.cached });
    queriesOf.set(id, queries);
    location.hash = `#/requests/${id}`;
  };
  const unused = Object.entries(plan.unused);
  const tightest = plan.allowances.find((one) => one.epsilon_available === plan.epsilon_available);
  return [
    !plan.refusal
      ? h("p.price", h("b", plan.cached ? "Free" : `ε = ${number(plan.epsilon)}`),
        h("span.muted", plan.cached ? "The cache holds this model." : `for each of ${count(plan.joining.length, "data set")}`))
      : notice("warn", plan.joining.length ? "This request would be refused" : "Nobody would join", plan.refusal.detail),
    facts([
      plan.joining.length > 0 && ["Joining", chips(plan.joining.map(candidate))],
      plan.disclosure && plan.joining.length > 0 && ["Each brings", plan.joining.map((one) =>
        h("p", h("strong", candidate(one)), `: ${one.columns.join(", ")}`))],
      plan.disclosure && ["Partners", plan.disclosure],
      plan.waiting_for.length > 0 && ["Waits for", plan.waiting_for.join(", ")],
      !plan.cached && !plan.refusal && ["Rows", outlook(plan.forecast)],
      tightest && ["Left", `${allowance(tightest)} The tightest data set is ${candidate(tightest)}.`],
      ["Features", chips(plan.features)],
      ["Mode", plan.mode === "open" ? "Open: each provider adds its full noise."
        : "Sealed: this ε holds if most of the organisations are honest."],
      outline && ["Queries", count(outline.rows, "row")],
      unused.length > 0 && ["Not used", unused.map(([name, why]) => h("p", h("strong", name), `: ${why}`))],
      plan.passed_over.length > 0 && ["Passed over", passedOver(plan.passed_over)],
    ]),
    trouble,
    !plan.refusal && h("div.row",
      action("button.primary", plan.cached ? "Ask, at no cost" : `Ask, and spend ε = ${number(plan.epsilon)}`, trouble, submit)),
  ];
}

function outlook(forecast) {
  if (!forecast) return "Not counted yet. A job counts them first, and stops there if they are too few for its ε.";
  return forecast.advice || `About ${whole(forecast.rows)}, which is enough for this ε.`;
}

const candidate = ({ name, provider }) => (name === provider ? name : `${name} (${provider})`);
export const passedOver = (candidates) =>
  candidates.map((one) => h("p", h("strong", candidate(one)), `: ${one.why_not.detail}`));

function earlier(requests) {
  if (!requests.length) return empty("ask", "No request yet", "What you ask at this supernode is listed here.");
  return table([
    ["Target", (one) => h("a", { href: `#/requests/${one.id}` }, one.target)],
    ["Purpose", (one) => (one.purpose || one.state === "done" ? purpose(one.purpose) : "–")],
    ["Asked (UTC)", (one) => moment(one.received), "time"],
    ["State", (one) => badge(one.cached ? "cache hit" : one.state)],
    ["ε spent", (one) => (one.epsilon_spent == null ? "–" : epsilon(one.epsilon_spent)), "number"],
  ], requests);
}
