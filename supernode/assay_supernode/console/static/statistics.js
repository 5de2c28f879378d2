// The figures of a statistics job, for all rows and for each group.

import { h } from "./dom.js";
import { card, table } from "./parts.js";

const plain = (value) => value.toLocaleString("en", { maximumSignificantDigits: 15 });
const percent = (share) => `${plain(Number((100 * share).toPrecision(10)))}%`;

function shown({ value, interval }, spelt = plain) {
  if (value == null) return h("span.muted", interval ? `at most ${spelt(interval[1])}` : "could not be measured");
  return [spelt(value), h("span.muted", ` (${interval.map(spelt).join(" to ")})`)];
}

function span({ low, high }) {
  if (low == null) return high == null ? "any value" : `under ${plain(high)}`;
  return high == null ? `${plain(low)} or more` : `${plain(low)} to under ${plain(high)}`;
}

const figures = (report, part) => [
  ["Rows", shown(part.count)],
  ["Missing", shown(part.missing)],
  part.mean && ["Mean", shown(part.mean)],
  report.clip && [`Mean, clipped to ${report.clip.map(plain).join(" and ")}`, shown(part.clipped_mean)],
  ...Object.entries(part.quantiles ?? {}).map(([share, figure]) => [`${percent(share)} lie below`, shown(figure)]),
  ...(part.histogram ?? []).map((bin) => [`Share ${span(bin)}`, shown(bin.share, percent)]),
  ...(part.rate ? [[`Rate of ${report.rate_of}`, shown(part.rate, percent)]]
    : (part.categories ?? []).map(({ name, share }) => [`Share of ${name ?? "all others"}`, shown(share, percent)])),
].filter(Boolean);

export function statisticsReport(report) {
  const groups = Object.entries(report.groups).map(([name, part]) => [`${report.by} = ${name}`, part]);
  const columns = [["Figure", ([name]) => name], ["Value, with its 95% interval", ([, figure]) => figure]];
  return [
    report.notes.map((note) => h("p.muted", note)),
    [["All rows", report.overall], ...groups].map(([title, part]) => card(title, table(columns, figures(report, part)))),
  ];
}
