// The quality report: each figure as a point on a scale, with its 95% interval.

import { h } from "./dom.js";
import { number, whole } from "./format.js";
import { badge, card, facts } from "./parts.js";

const share = (value) => `${(100 * value).toFixed(1)}%`;

export function qualityReport(quality) {
  const classes = quality.measure === "accuracy";
  const top = classes ? 1 : 1.1 * Math.max(quality.interval[1], quality.baseline.interval[1]);
  const name = classes ? "Accuracy" : "Mean absolute error";
  const shown = classes ? share : number;
  const range = ([low, high], write = shown) => `${write(low)} to ${write(high)}`;
  return card("Quality",
    h("p.price", h("b", shown(quality.value), quality.unit && !classes && ` ${quality.unit}`),
      h("span.muted", `${name.toLowerCase()}, ${range(quality.interval)}`),
      quality.beats_baseline ? badge("beats the baseline", "good") : badge("not shown to beat the baseline", "warn")),
    h("div.scales", scale("This model", quality, top, shown), scale("Baseline", quality.baseline, top, shown, "plain")),
    h("p.small.muted", quality.summary),
    quality.recall && [
      h("h3", "Recall by label"),
      h("div.scales", Object.entries(quality.recall).map(([label, figure]) => scale(label, figure, 1, share))),
    ],
    facts([
      quality.auc && ["AUC", `${number(quality.auc.value)} (${range(quality.auc.interval, number)})`],
      quality.provider_spread && ["Across providers", range(quality.provider_spread)],
      ["Held-out rows", `about ${whole(quality.held_out_rows)}`],
    ]));
}

function scale(label, figure, top, shown, tone = "accent") {
  if (!figure) return [h("span", label), h("span.muted.small", "Too few rows to tell"), h("span")];
  const percent = (value) => `${(100 * value) / top}%`;
  const [low, high] = figure.interval;
  return [
    h("span", label),
    h(`div.scale.${tone}`, { title: `${shown(low)} to ${shown(high)}` },
      h("div.length", { style: { width: percent(figure.value) } }),
      h("div.interval", { style: { left: percent(low), width: percent(high - low) } })),
    h("span", shown(figure.value)),
  ];
}
