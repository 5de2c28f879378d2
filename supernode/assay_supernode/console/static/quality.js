// The quality report: each figure as a point on a scale, with its 95% interval.

import { h } from "./dom.js";
import { number, whole } from "./format.js";
import { badge, card, facts } from "./parts.js";

const share = (value) => `${(100 * value).toFixed(1)}%`;
const MEASURES = {
  mae: ["mean absolute error", number], rmse: ["root mean squared error", number],
  accuracy: ["accuracy", share], auc: ["AUC", number],
};
const ERRORS = ["mae", "rmse"];
const UNMEASURED = "Could not be measured";

const measured = (figure) => figure?.value != null;
const range = ([low, high], shown) => (high == null ? `at least ${shown(low)}` : `${shown(low)} to ${shown(high)}`);
const written = (figure, shown) => (measured(figure) ? `${shown(figure.value)} (${range(figure.interval, shown)})` : UNMEASURED);

export function qualityReport(quality) {
  const [name, shown] = MEASURES[quality.measure];
  const ends = [quality, quality.baseline].filter(measured).map(({ value, interval }) => interval[1] ?? value);
  const top = ERRORS.includes(quality.measure) ? 1.1 * Math.max(...ends) : 1;
  const rare = quality.rare_labels;
  return card("Quality",
    h("p.price", headline(quality, name, shown), verdict(quality.beats_baseline)),
    h("div.scales", scale("This model", quality, top, shown), scale("Baseline", quality.baseline, top, shown, "plain")),
    h("p.small.muted", quality.summary),
    quality.recall && [
      h("h3", "Recall by label"),
      h("div.scales", Object.entries(quality.recall).map(([label, figure]) => scale(label, figure, 1, share))),
    ],
    facts([
      rare && [`Precision, other than ${rare.other_than}`, written(rare.precision, share)],
      rare && ["Accuracy", written(quality.accuracy, share)],
      !rare && quality.auc && ["AUC", written(quality.auc, number)],
      ...Object.entries(quality.providers ?? {}).map(([plant, figure]) => [`At ${plant}`, written(figure, shown)]),
      quality.new_plant && ["At a plant that did not take part", written(quality.new_plant, shown)],
      ["Held-out rows", `about ${whole(quality.held_out_rows)}`],
    ]));
}

function headline(quality, name, shown) {
  if (!measured(quality)) return h("span.muted", `The ${name} could not be measured.`);
  const unit = quality.unit && ERRORS.includes(quality.measure) && ` ${quality.unit}`;
  if (quality.interval[1] == null) return [h("b", range(quality.interval, shown), unit), h("span.muted", name)];
  return [h("b", shown(quality.value), unit), h("span.muted", `${name}, ${range(quality.interval, shown)}`)];
}

function verdict(beats) {
  if (beats) return badge("beats the baseline", "good");
  return badge(beats === false ? "does not beat the baseline" : "not shown to beat the baseline", "warn");
}

function scale(label, figure, top, shown, tone = "accent") {
  if (!measured(figure)) return [h("span", label), h("span.muted.small", UNMEASURED), h("span")];
  const percent = (value) => `${(100 * value) / top}%`;
  const [low, high] = figure.interval;
  return [
    h("span", label),
    h(`div.scale.${tone}`, { title: range(figure.interval, shown) },
      h("div.length", { style: { width: percent(figure.value) } }),
      h("div.interval", { style: { left: percent(low), width: percent((high ?? top) - low) } })),
    h("span", high == null ? `≥ ${shown(low)}` : shown(figure.value)),
  ];
}
