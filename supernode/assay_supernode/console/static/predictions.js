// A finished model's answers to a file of queries, and the model file itself.

import { post, Problem, send, upload } from "./api.js";
import { download, downloadCsv, h } from "./dom.js";
import { count, prediction } from "./format.js";
import { card, field, fileInput, icon, load, notice, table } from "./parts.js";

const SHOWN_COLUMNS = 6;

/** By request, the file that was chosen when it was asked. It lives only as long as this page. */
export const queriesOf = new Map();

export function predictions(result) {
  const place = h("div.stack", { "aria-live": "polite" });
  const answer = (queries) => load(place, async () => {
    const sheet = await post(`/v1/models/${result.model.sha256}/sheet`, await queries);
    const save = () => downloadCsv("predictions.csv", sheet.csv);
    const cell = (value, at) => (value == null ? h("span.muted", sheet.header[at] === result.target ? "no prediction" : "–")
      : typeof value === "number" && at > 0 ? prediction(value) : value);
    const shown = Math.max(SHOWN_COLUMNS, sheet.header.indexOf(result.target) + 1);
    return [
      sheet.warnings.length > 0 && notice("warn", count(sheet.warnings.length, "warning"),
        sheet.warnings.map(({ detail }) => [detail, h("br")])),
      table(sheet.header.slice(0, shown).map((title, at) => [title, (row) => cell(row[at], at)]), sheet.first_rows, true),
      h("div.spread",
        h("span.muted", `${sheet.first_rows.length} of ${count(sheet.rows, "row")}`),
        h("button", { onclick: save }, icon("download"), "Download the predictions")),
    ];
  }, "These queries cannot be answered");
  if (queriesOf.get(result.id)) answer(queriesOf.get(result.id));
  const input = fileInput(() => input.files[0] && answer(upload(input.files[0])));
  return card("Predictions", place,
    field("Answer a file of queries", input, "It costs no privacy. This supernode reads the file and does not keep it."));
}

export async function saveModel(sha256) {
  const content = await (await send("GET", `/v1/models/${sha256}`)).arrayBuffer();
  // Browsers hash only on https and on loopback. Elsewhere `assay verify` does it.
  const digest = await crypto.subtle?.digest("SHA-256", content);
  if (digest && [...new Uint8Array(digest)].map((byte) => byte.toString(16).padStart(2, "0")).join("") !== sha256) {
    throw new Problem("forged_model", "The file that came is not the model that the block names.");
  }
  download(`model-${sha256.slice(0, 8)}.assay`, content);
}
