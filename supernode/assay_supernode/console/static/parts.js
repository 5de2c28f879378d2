// The pieces that several pages share.

import { fill, h, svg } from "./dom.js";
import { count, epsilon } from "./format.js";

const ICONS = {
  network: "M12 9a3 3 0 1 0 0 6 3 3 0 0 0 0-6M12 9V5M9.4 13.5 6 16M14.6 13.5 18 16M12 3v.5M4.5 17v.5M19.5 17v.5M10 4a2 2 0 1 0 4 0 2 2 0 0 0-4 0M2.5 17a2 2 0 1 0 4 0 2 2 0 0 0-4 0M17.5 17a2 2 0 1 0 4 0 2 2 0 0 0-4 0",
  catalogue: "M4 6c0-4 16-4 16 0s-16 4-16 0v12c0 4 16 4 16 0V6M4 12c0 4 16 4 16 0",
  ask: "M4 4h16v13H10l-4 4v-4H4zM8 9h8M8 12.5h5",
  ledger: "M4 3h9v7H4zM11 14h9v7h-9zM8 10v7.5h3M13 6.5h3V14",
  passed: "m5 12.5 4.5 4.5L19 7",
  failed: "M6 6l12 12M18 6 6 18",
  unknown: "M6 12h12",
  warning: "M12 4 2.5 20h19zM12 10v4.5M12 17.2v.1",
  search: "M4 10.5a6.5 6.5 0 1 0 13 0 6.5 6.5 0 0 0-13 0M15.5 15.5 20 20",
  download: "M12 4v11M7.5 11l4.5 4.5 4.5-4.5M5 20h14",
};
const TONES = {
  done: "good", passed: "good", online: "good", leader: "gold", "cache hit": "accent",
  running: "accent", failed: "bad", expelled: "bad", revoked: "bad", suspect: "warn", sealed: "gold",
};

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));

export const badge = (text, tone = TONES[text] ?? "plain") => h(`span.badge.${tone}`, text);
export const presence = (online) => badge(online ? "online" : "offline");
export const chips = (texts) => h("ul.chips", texts.map((text) => h("li", text)));
export const hash = (text) => h("code.hash", text);
export const purpose = (text) => text || h("span.muted", "No purpose stated");

export function heading(title, lead, ...actions) {
  document.title = `${title} · Assay`;
  return h("header.heading",
    h("div", h("h1", { tabindex: -1 }, title), lead && h("p.muted", lead)),
    h("div.row", actions));
}

export const back = (href, text) => h("a.back", { href }, `← ${text}`);
export const card = (title, ...children) => h("section.card", title && h("h2", title), children);
export const empty = (picture, title, text, action) =>
  h("div.empty", icon(picture), h("h3", title), h("p.muted", text), action);

/** The product's messages quote commands in backticks. */
export const prose = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", part) : part));

export const notice = (tone, title, ...text) =>
  h(`div.notice.${tone}`, { role: tone === "bad" ? "alert" : null },
    icon(tone === "good" ? "passed" : "warning"),
    h("div", h("strong", title), h("p", text)));

export const problem = (error, title = "That did not work") =>
  notice("bad", title, prose(error.message ?? error.detail), " ", error.code && h("code.muted", `(${error.code})`));

export const facts = (pairs) =>
  h("dl.facts", pairs.filter(Boolean).map(([name, value]) => [h("dt", name), h("dd", value)]));

export const figures = (triples) =>
  h("dl.figures", triples.map(([name, value, note]) =>
    h("div", h("dt", name), h("dd", h("b", value), note && h("span", note)))));

/** Each column is `[title, row => content, class]`. Narrow screens stack all but a `slim` table. */
export function table(columns, rows, slim = false) {
  const cell = (tag, kind) => (kind ? `${tag}.${kind}` : tag);
  const shown = columns.filter(Boolean);
  return h("div.scroll", h(slim ? "table" : "table.stacking",
    h("thead", h("tr", shown.map(([title, , kind]) => h(cell("th", kind), { scope: "col" }, title)))),
    h("tbody", rows.map((row) => h("tr", shown.map(([title, content, kind]) =>
      h(cell("td", kind), { "data-title": title }, h("div", content(row)))))))));
}

export const bar = (share, tone = "accent") =>
  h(`div.bar.${tone}`, { "aria-hidden": "true" },
    h("div", { style: { width: `${100 * Math.min(Math.max(share || 0, 0), 1)}%` } }));

const LIMITS = { budget: "the budget", quota: "your quota", token: "your token", policy: "the owner's policy" };

/** Without `limited_by`, only the budget is known. */
export const allowance = ({ epsilon_available: most, limited_by: limit }) => (limit
  ? `You can ask for up to ε\u00a0=\u00a0${most}, limited by ${LIMITS[limit]}.`
  : `The budget has room for ε\u00a0=\u00a0${most}. A quota or a token may allow less.`);

export function budget(dataset) {
  const left = dataset.jobs_left;
  return h("div.budget",
    h("div.spread",
      h("strong", `${count(left, "job")} left`),
      h("span.muted", `ε ${epsilon(dataset.epsilon_spent)} of ${epsilon(dataset.epsilon_limit)} spent`)),
    bar(dataset.epsilon_spent / dataset.epsilon_limit, left === 0 ? "bad" : left < 5 ? "warn" : "accent"),
    h("p.small.muted", allowance(dataset)),
    dataset.assumption &&
      h("p.small.muted", `ε ${epsilon(dataset.epsilon_if_all_collude)} if all others collude`));
}

export const sealedNote = ({ assumption, epsilon_if_all_collude: worst }) =>
  notice("warn", "Sealed mode rests on an assumption",
    `${assumption} If all the others collude, ε\u00a0is\u00a0${epsilon(worst)}.`);

export const field = (label, input, hint) =>
  h("label.field", h("span", label), input, hint && h("small", hint));

/** Run `work` and show what it gives in `place`, or why it failed. Only the latest run shows. */
export async function load(place, work, title) {
  const run = (place.run = Symbol());
  place.setAttribute("aria-busy", "true");
  const content = await work().catch((error) => problem(error, title));
  if (place.run === run) fill(place, content).removeAttribute("aria-busy");
}

/** A button that does one thing at a time, and shows the outcome in `place`. */
export function action(selector, label, place, work) {
  const button = h(selector, { type: "button" }, label);
  button.addEventListener("click", async () => {
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    await load(place, work);
    button.ariaDisabled = null;
  });
  return button;
}

/** Proof of training quality: the members by their unified error, the lowest first. */
export function election(providers, leader, signers) {
  const worst = Math.max(...providers.map((one) => one.mae ?? 0));
  const order = providers.toSorted((a, b) => (a.mae ?? 1e9) - (b.mae ?? 1e9));
  const tone = (one) => (one.expelled ? "bad" : one.name === leader ? "gold" : "accent");
  return table([
    ["Provider", (one) => [h("strong", one.name), " ",
      one.name === leader && badge("leader"), one.expelled && badge("expelled"),
      one.set_aside && badge("set aside", "warn")]],
    ["Unified error", (one) => one.mae == null ? h("span.muted", "not scored")
      : h("div.scored", bar(one.mae / worst, tone(one)), h("span", one.mae.toFixed(4)))],
    ["Rounds", (one) => one.rounds, signers ? "number.optional" : "number"],
    ["Credit", (one) => one.credit, "number.optional"],
    signers && ["Signed", (one) => (signers.includes(one.name) ? "yes" : "no"), "number"],
  ], order, true);
}

export const expulsion = ({ provider, round, evidence }) =>
  notice("bad", `${provider} was expelled${round == null ? "" : ` in round ${round}`}`,
    evidence ?? "The evidence is in the transcript, for the job's requesters and for auditors.");

/** The first `size` rows, and a button for as many more. */
export function paged(rows, size, view) {
  const place = h("div.stack");
  const show = (end) => fill(place, view(rows.slice(0, end)),
    end < rows.length && h("button.more", { type: "button", onclick: () => show(end + size) }, "Show more"));
  return show(size);
}

export const fileInput = (onchange) => h("input", {
  type: "file", onchange, accept: ".csv,.tsv,.tab,.txt,.dat,.xlsx,.xlsm,.parquet,.pq,.jsonl,.ndjson,.json,.npz",
});
