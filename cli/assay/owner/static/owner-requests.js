// The requests that the policy leaves to the owner.

import { h } from "./dom.js";
import { call } from "./owner-api.js";
import { badge, chips, empty, epsilon, facts, notice } from "./owner-parts.js";

const STATES = { waiting: ["Waits for you", "warn"], approved: ["Approved, not yet used", "good"], denied: ["Denied", "bad"] };

const terms = (request) => [
  facts({
    Requester: request.requester,
    "Stated purpose": request.purpose || h("span.muted", "None"),
    "Data set": request.dataset,
    Target: request.target,
    Inputs: request.features.length && chips(request.features),
    "Joined on": request.join,
    Cost: `At most ε = ${epsilon(request.epsilon)}`,
    Id: h("code.hash", request.id),
  }),
  request.disclosure && notice("warn", request.disclosure),
];

/** The list can change under the pointer, so an approval is confirmed on terms that cannot. */
function confirmApproval(request, approve) {
  const dialog = h("dialog", { "aria-label": "Approve this request?", onclose: () => dialog.remove() },
    h("div.card", h("h2", "Approve this request?"), terms(request),
      h("p.muted.small", "It holds for one job with exactly these terms. What a job has sent cannot be taken back."),
      h("div.row",
        h("button.primary", { onclick: () => (dialog.close(), approve()) }, "Approve once"),
        h("button", { autofocus: true, onclick: () => dialog.close() }, "Cancel"))));
  document.body.append(dialog);
  dialog.showModal();
}

function card(request, act) {
  const decide = (decision) => () => act(call(`requests/${request.id}/${decision}`, "POST"));
  return h("section.card",
    h("div.spread", h("h2", h("bdi", request.requester), " asks to use ", h("bdi", request.dataset)), badge(...STATES[request.state])),
    terms(request),
    h("div.row",
      request.state !== "approved" && h("button.primary", { onclick: () => confirmApproval(request, decide("approve")) }, "Approve"),
      request.state !== "denied" && h("button.danger", { onclick: decide("deny") }, "Deny")));
}

export default {
  title: "Requests",
  about: "Your policy allows these requests if you approve them. The requester states the purpose, and nobody checks it. A denied request stays denied until you approve it.",
  path: () => "requests",
  show: ({ requests, approve_by_hand: byHand }, act) => [
    !byHand && notice("plain", "Requests that your policy allows are served without asking you. To be asked, set ", h("code", "approve_by_hand = true"), " in the policy."),
    requests.length
      ? Object.keys(STATES).map((state) => requests.filter((one) => one.state === state).map((one) => card(one, act)))
      : empty("No request is waiting", "A new one appears here by itself."),
  ],
};
