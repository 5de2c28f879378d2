// Who led, who was left out and why, and what protects a model's answers.

import { h } from "./dom.js";
import { badge, bar, card, facts, message, notice, reasons, table } from "./parts.js";

const leftOut = (provider) => provider.expelled || provider.set_aside;

/** Proof of training quality: the members by their unified error, the lowest first. */
export function election(providers, leader, signers) {
  const ranked = (one) => one.mae != null && !leftOut(one);
  const worst = Math.max(...providers.filter(ranked).map((one) => one.mae));
  const place = (one) => (ranked(one) ? one.mae : leftOut(one) ? 2e9 : 1e9);
  return table([
    ["Provider", (one) => [h(leftOut(one) ? "span.muted" : "strong", one.name), " ",
      one.name === leader && !leftOut(one) && badge("leader"), one.expelled && badge("expelled"),
      one.set_aside && badge("set aside", "warn")]],
    ["Unified error", (one) => (ranked(one)
      ? h("div.scored", bar(one.mae / worst, one.name === leader ? "gold" : "accent"), h("span", one.mae.toFixed(4)))
      : h("span.muted", leftOut(one) ? "not ranked" : "not scored"))],
    ["Rounds", (one) => one.rounds, "number.optional"],
    ["Credit", (one) => one.credit, "number"],
    signers && ["Signed", (one) => (signers.includes(one.name) ? "yes" : "no"), "number"],
  ], providers.toSorted((a, b) => place(a) - place(b) || (b.name === leader) - (a.name === leader)), true);
}

export const expulsion = ({ provider, round, evidence }) =>
  notice("bad", `${provider} was expelled${round == null ? "" : ` in round ${round}`}`,
    evidence ?? "The evidence is for the job's requesters and for its auditors.");

export function setAside(name, suspicions = []) {
  const cause = suspicions.findLast((one) => one.provider === name)?.cause;
  return notice("warn", `${name} was set aside`,
    `Its updates are not in the model${cause ? `, because ${cause}` : ""}. It has no rank and no credit, and was not expelled.`);
}

/** A cache hit expels nobody, so it only names whom the earlier job left out. */
export function whoWasLeftOut({ cached, providers, defence }) {
  if (cached) return null;
  const expelled = defence?.expelled ?? providers.filter((one) => one.expelled).map((one) => ({ provider: one.name }));
  return [expelled.map(expulsion), providers.filter((one) => one.set_aside).map((one) => setAside(one.name, defence?.suspicions))];
}

export const backdoorChecks = ({ protects, note }) => h("section.card",
  h("div.spread", h("h2", "Checks for backdoors"), badge(protects ? "on" : "off", protects ? "good" : "warn")),
  h("p.small", message({ detail: note })),
  protects && h("p.small.muted", "A prediction that rests on what only a minority of the organisations taught is marked in the column “minority”: corrected, or kept."));

export function certificate({ against, voters, no_voter: absent, meaning, assumes }) {
  const silent = Object.entries(absent);
  return card("Certificates", h("p.small", message({ detail: meaning })), facts([
    ["Against", against === "organisations" ? "hostile organisations" : against === "rows" ? "poisoned rows" : "changed labels"],
    ["Voters", voters.length],
    silent.length > 0 && ["No vote", reasons(silent)],
  ]), h("details", h("summary", "What a certificate assumes"), h("p.small", assumes.join(" "))));
}
