// One request: its rounds as they happen, and then its result.

import { get, send } from "./api.js";
import { passedOver } from "./ask.js";
import { fill, h } from "./dom.js";
import { epsilon, number } from "./format.js";
import {
  action, back, badge, card, chips, election, expulsion, facts, hash, heading, icon, notice, problem,
  sealedNote,
} from "./parts.js";
import { predictions, saveModel } from "./predictions.js";
import { qualityReport } from "./quality.js";
import { statisticsReport } from "./statistics.js";

const STAGES = { retrieval: "Find", opening: "Consent", training: "Train", election: "Elect", block: "Sign" };
const REPORT_STAGES = { retrieval: "Find", opening: "Consent", training: "Measure", block: "Sign" };
const CACHED_STAGES = { retrieval: "Find", cache: "Consent", block: "From the cache" };
const POLL_SECONDS = 0.3;

const ended = (result) => !["queued", "running"].includes(result.state);

export async function requestPage({ id, signal }) {
  const path = `/v1/requests/${id}`;
  const [state, actions, trouble, body] = [h("span", { role: "status" }), h("div.row"), h("div"), h("div.stack")];
  const cancel = action("button.danger", "Cancel", trouble, async () => void (await send("DELETE", path)));
  const [away, cost] = [h("div"), h("span")];
  let [result, shown] = [await get(path), ""];
  const show = () => {
    if (shown === (shown = JSON.stringify(result))) return;
    fill(state, badge(result.cached ? "cache hit" : result.state));
    fill(cost, ` ${spending(result)}`);
    fill(body, result.state === "done" ? finished(result) : unfinished(result));
    if (!ended(result)) return;
    const label = [icon("download"), result.report && !result.report.operating_points ? "Download the figures" : "Download the model"];
    fill(actions, result.model && action("button.primary", label, trouble, () => saveModel(result.model.sha256)));
  };
  const follow = async () => {
    while (!ended(result) && !signal.aborted) {
      try {
        result = await get(path, { wait: POLL_SECONDS });
        fill(away);
        show();
      } catch (error) {
        fill(away, problem(error, "Trying to reach the request again"));
        await new Promise((resolve) => setTimeout(resolve, 1000));
      }
    }
  };
  fill(actions, cancel);
  show();
  follow();
  const lead = [state, cost];
  return [back("#/ask", "Ask"), heading(`${result.report && !result.report.operating_points ? "Statistics of" : "Predict"} ${result.target}`, lead, actions), away, trouble, body];
}

function spending(result) {
  const terms = `ε = ${number(result.epsilon)}, δ = ${result.delta}`;
  if (!ended(result)) return `Asked at ${terms}.`;
  const spent = result.epsilon_spent ? `It spent at most ε = ${epsilon(result.epsilon_spent)} on each data set.` : "Nothing was spent.";
  return result.state === "done" ? `${spent} The ${result.report ? "answer" : "model"}'s guarantee is ${terms}.` : spent;
}

const unfinished = (result) => [
  result.error && problem(result.error, "The request failed"),
  result.state === "cancelled" && notice("warn", "Cancelled", result.epsilon_spent
    ? "What the providers had released by then stays spent. The rest is free again."
    : "The providers had released nothing."),
  progress(result),
  result.passed_over.length > 0 && card("Passed over", passedOver(result.passed_over)),
];

function finished(result) {
  if (result.report) return reported(result);
  const expelled = result.defence?.expelled ??
    result.providers.filter((one) => one.expelled).map((one) => ({ provider: one.name }));
  const unused = Object.entries(result.unused);
  return [
    progress(result),
    result.privacy?.assumption && sealedNote(result.privacy),
    expelled.map(expulsion),
    h("div.split",
      h("div.stack",
        result.quality && qualityReport(result.quality),
        card("Model", facts([
          ["Block", h("a", { href: `#/blocks/${result.block.number}` }, `Block ${result.block.number}`)],
          ["SHA-256", hash(result.model.sha256)],
          ["Mode", result.mode],
          ["Features", chips(result.features)],
          result.disclosure && ["Partners", result.disclosure],
          unused.length > 0 && ["Not used", unused.map(([name, why]) => h("p", h("strong", name), `: ${why}`))],
          result.passed_over.length > 0 && ["Passed over", passedOver(result.passed_over)],
        ]))),
      h("div.stack",
        !result.join && card("Election",
          h("p.muted.small", "Each member's model is scored by the others. The lowest error leads."),
          election(result.providers, result.leader)),
        predictions(result))),
  ];
}

const reported = (result) => [
  progress(result),
  result.privacy?.assumption && sealedNote(result.privacy),
  result.report.overall && statisticsReport(result.report),
  result.report.operating_points && card("Anomalies", h("p", result.report.summary)),
  card("Record", facts([
    ["Block", h("a", { href: `#/blocks/${result.block.number}` }, `Block ${result.block.number}`)],
    ["SHA-256", hash(result.model.sha256)],
    ["Mode", result.mode],
    result.passed_over.length > 0 && ["Passed over", passedOver(result.passed_over)],
  ])),
];

function progress(result) {
  const lines = result.progress;
  const planned = result.report ? REPORT_STAGES : STAGES;
  const stages = Object.entries(lines.some((line) => line.stage === "cache") ? CACHED_STAGES : planned);
  const reached = result.state === "done" ? stages.length
    : Math.max(0, stages.findLastIndex(([stage]) => lines.some((line) => line.stage === stage)));
  const now = ended(result) ? "stopped" : "now";
  const suspects = lines.findLast((line) => line.round)?.suspects ?? [];
  const log = h("ol.log", lines.toReversed().map((line) => h("li",
    h("time", `${(line.time - lines[0].time).toFixed(1)} s`),
    h("span", line.message, line.suspects.length > 0 && h("span.muted", ` · suspected: ${line.suspects.join(", ")}`)))));
  return card(null,
    h("ol.stages", stages.map(([, title], at) =>
      h(`li.${at < reached ? "past" : at === reached ? now : "ahead"}`, { "aria-current": at === reached && "step" },
        h("i", at < reached ? icon("passed") : at + 1), title))),
    rounds(lines),
    !ended(result) && suspects.length > 0 &&
      notice("warn", `Suspected: ${suspects.join(", ")}`, "Suspicion alone expels nobody. That takes evidence of harm."),
    result.waiting_for.length > 0 && h("p.muted", `Waiting for ${result.waiting_for.join(", ")}`),
    lines.length > 0 && (result.state === "done" ? h("details", h("summary", "What happened"), log) : log));
}

function rounds(lines) {
  const last = lines.findLast((line) => line.rounds);
  if (!last) return null;
  const doubted = new Map(lines.filter((line) => line.suspects.length).map((line) => [line.round, line.suspects]));
  const cell = (_, at) => h(`i.${at >= last.round ? "ahead" : doubted.has(at + 1) ? "warn" : "accent"}`,
    { title: [`Round ${at + 1}`, doubted.get(at + 1)?.join(", ")].filter(Boolean).join(", suspected: ") });
  return h("div.rounds",
    h("div.spread.small", h("strong", `Round ${last.round} of ${last.rounds}`),
      doubted.size > 0 && badge("amber rounds had a suspect", "warn")),
    h("div.cells", { "aria-hidden": "true" }, Array.from({ length: last.rounds }, cell)));
}
