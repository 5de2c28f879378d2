// The record: blocks, share records and expulsions, with filters that live in the address.

import { get, send, withQuery } from "./api.js";
import { downloadCsv, h } from "./dom.js";
import { count, epsilon, moment } from "./format.js";
import {
  action, badge, card, empty, field, heading, icon, load, notice, paged, purpose, table,
} from "./parts.js";

const TABS = { "": "Blocks", shares: "Share records", expulsions: "Expulsions" };

const address = (tab, filters) => withQuery(`#/ledger${tab && `/${tab}`}`, filters);
const blockLink = (number) => h("a", { href: `#/blocks/${number}` }, `Block ${number}`);
const filtered = (filters) => Object.values(filters).some(Boolean);
const noMatch = () => empty("search", "Nothing matches", "Try another provider, or other days.");

export async function ledgerPage({ id: tab = "", query }) {
  const { members } = await get("/v1/network");
  const names = new Set(members.filter((one) => one.roles.includes("provider") || one.jobs).map((one) => one.name));
  if (query.provider) names.add(query.provider);
  const form = h("form.filters", { onsubmit: (event) => event.preventDefault() },
    field("Provider", h("select", { name: "provider" }, h("option", { value: "" }, "All"),
      [...names].map((value) => h("option", { value, selected: value === query.provider }, value)))),
    field("From (UTC)", h("input", { type: "date", name: "since", value: query.since })),
    field("To", h("input", { type: "date", name: "until", value: query.until })));
  const links = Object.entries(TABS).map(([name, title]) =>
    h("a", { "data-tab": name, "aria-current": name === tab && "page" }, title));
  const list = h("div.stack");
  const show = () => {
    const filters = Object.fromEntries(new FormData(form));
    for (const link of links) link.href = address(link.dataset.tab, filters);
    return load(list, () => (tab === "shares" ? shares(filters) : blocks(filters, tab === "expulsions")));
  };
  form.addEventListener("change", () => {
    history.replaceState(null, "", address(tab, Object.fromEntries(new FormData(form))));
    show();
  });
  await show();
  return [
    heading("Ledger", "Who used whose data, for what, and at what cost."),
    h("nav.tabs", { "aria-label": "Ledger" }, links),
    card(null, form, list),
  ];
}

async function blocks(filters, expulsions) {
  const rows = [];
  const place = h("div.stack");
  const expelled = (block) => block.providers.filter((one) => one.expelled).map((one) => one.name);
  const older = async () => {
    const page = await get("/v1/blocks", { ...filters, expulsions, before: rows.at(-1)?.number });
    rows.push(...page.blocks);
    if (!rows.length) {
      if (filtered(filters)) return noMatch();
      return expulsions
        ? empty("passed", "Nobody has been expelled", "A provider is expelled from a job when its updates are shown to harm the model.")
        : empty("ledger", "No block yet", "Each finished job adds one.", h("a.button", { href: "#/ask" }, "Ask a question"));
    }
    return [table([
      ["Block", (block) => blockLink(block.number), "time"],
      ["Time (UTC)", (block) => moment(block.time), "time"],
      ["Requester", (block) => block.requester],
      ["Purpose", (block) => purpose(block.purpose)],
      expulsions ? ["Expelled", (block) => expelled(block).map((name) => badge(name, "bad"))]
        : ["Leader", (block) => block.leader],
      ["Providers", (block) => [block.providers.length, " ", block.mode === "sealed" && badge("sealed"), " ",
        !expulsions && expelled(block).length > 0 && badge(`${expelled(block).length} expelled`, "bad")]],
      ["Signatures", (block) => block.votes.length, "number"],
    ], rows), page.more && action("button.more", "Show older blocks", place, older)];
  };
  await load(place, older);
  return place;
}

async function shares(filters) {
  const records = (await get("/v1/shares", filters)).shares.reverse();
  if (!records.length) {
    return filtered(filters) ? noMatch()
      : empty("ledger", "No share record yet", "Every use of a data set leaves one, also a cache hit or a failed job.");
  }
  const assumption = records.find((record) => record.assumption)?.assumption;
  const trouble = h("div");
  const save = async () =>
    downloadCsv("share-records.csv", await (await send("GET", withQuery("/v1/shares", { ...filters, format: "csv" }))).text());
  return [
    h("div.spread", h("span.muted", { role: "status" }, count(records.length, "share record")),
      action("button", [icon("download"), "Download as CSV"], trouble, save)),
    trouble,
    assumption && notice("warn", "The ε of a sealed job rests on an assumption", assumption),
    paged(records, 50, (rows) => table([
      ["Time (UTC)", (one) => moment(one.time), "time"],
      ["Data set", (one) => [h("strong", one.dataset), one.dataset !== one.provider && h("p.muted.small", one.provider)]],
      ["Requester", (one) => one.requester],
      ["Purpose", (one) => purpose(one.purpose)],
      ["Outcome", (one) => [badge(one.outcome), " ", one.mode === "sealed" && badge("sealed"), " ",
        one.expelled && badge("expelled"), one.cause && h("p.muted.small", one.cause)]],
      ["ε", (one) => epsilon(one.epsilon), "number"],
      assumption && ["If all collude", (one) => epsilon(one.epsilon_if_all_collude), "number"],
      ["Block", (one) => (one.block ? blockLink(one.block) : "–"), "time"],
    ], rows)),
  ];
}
