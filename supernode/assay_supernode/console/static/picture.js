// The network as a ring: the chain and the supernodes inside, the providers around by community.

import { svg } from "./dom.js";
import { count, shorten } from "./format.js";

const RING = 190;
const CORE = 118;
const HUB = 74;
const LEVEL_LABELS = 16; // With more providers than this, their names point outward.
const MOST_LABELS = 72;

export const shade = (community) => `shade-${community < 0 ? "none" : community % 6}`;
const at = (radius, angle) => [radius * Math.sin(angle), -radius * Math.cos(angle)];

export function picture(network, providers, supernodes, here) {
  const { groups, step } = arrange(network, providers);
  const seats = groups.flatMap((group) => group.seats);
  const size = Math.min(10, Math.max(2, 0.36 * RING * step));
  const hubs = supernodes.map((member, index) => (
    { member, spot: at(HUB, 2 * Math.PI * (index / supernodes.length - 0.25)) }));
  const level = seats.length <= LEVEL_LABELS;
  const online = providers.filter((one) => one.online).length;
  const label = `${count(providers.length, "provider")}, ${online} online, around ${count(hubs.length, "supernode")}`;
  return svg("svg.picture", { viewBox: level ? "-350 -250 700 500" : "-350 -335 700 670", role: "group", "aria-label": label },
    svg("circle.orbit", { r: RING }),
    groups.map((group) => band(group, size)),
    seats.filter((seat) => seat.member.online).map((seat) => svg(`path.link.${shade(seat.community)}`,
      { d: `M${at(RING, seat.angle)} L${at(CORE, seat.angle)}` })),
    svg("circle.core", { r: CORE }),
    hubs.map(({ spot }) => svg("path.trunk", { d: `M0,0 L${spot}` })),
    svg("g.chain", svg("circle", { r: 30 }),
      svg("text.height", { y: 2 }, String(network.blocks)),
      svg("text.unit", { y: 16 }, network.blocks === 1 ? "block" : "blocks")),
    hubs.map(({ member, spot }) => svg(`g.hub.${member.name === here ? "here" : "there"}`,
      { transform: `translate(${spot})` },
      svg("title", member.name),
      svg("rect", { x: -12, y: -12, width: 24, height: 24, rx: 7 }),
      hubs.length <= 6 && svg("text", { y: 30 }, shorten(member.name, 12)))),
    seats.map((seat) => provider(seat, size, seats.length)));
}

/** A provider sits with the first community that holds one of its data sets. */
function arrange(network, providers) {
  const owner = new Map(network.datasets.map((one) => [one.dataset, one.provider]));
  const home = new Map();
  network.communities.forEach(({ datasets }, index) => {
    for (const name of datasets.map((id) => owner.get(id))) if (!home.has(name)) home.set(name, index);
  });
  const grouped = [...Map.groupBy(providers, (one) => home.get(one.name) ?? -1)].sort(([a], [b]) => a - b);
  const gap = grouped.length > 1 ? 0.5 : 0;
  const step = (2 * Math.PI) / (providers.length + gap * grouped.length);
  let place = -0.5;
  const groups = grouped.map(([community, members]) => {
    const seats = members.map((member) => ({ member, community, angle: step * ++place }));
    place += gap;
    return { community, seats };
  });
  return { groups, step };
}

function band({ community, seats }, size) {
  const [first, last] = [seats[0].angle, seats.at(-1).angle + 1e-3];
  const d = `M${at(RING, first)} A${RING},${RING} 0 ${Number(last - first > Math.PI)} 1 ${at(RING, last)}`;
  return svg(`path.band.${shade(community)}`, { d, "stroke-width": 3.6 * size });
}

function provider({ member, community, angle }, size, total) {
  const [cx, cy] = at(RING, angle);
  const [x, y] = at(RING + 1.8 * size + 8, angle);
  const level = total <= LEVEL_LABELS;
  const turn = (angle * 180) / Math.PI + (x < 0 ? 90 : -90);
  const label = {
    x, y: level ? y * 1.03 : y,
    "text-anchor": level && Math.abs(x) < 20 ? "middle" : x < 0 ? "end" : "start",
    transform: level ? null : `rotate(${turn} ${x} ${y})`,
  };
  const state = member.online ? "online" : "offline";
  return svg(`a.seat.${state}.${shade(community)}`,
    { href: `#/ledger/shares?${new URLSearchParams({ provider: member.name })}` },
    svg("title", `${member.name}: ${state}, ${count(member.jobs, "job")}`),
    svg("circle", { cx, cy, r: size }),
    total <= MOST_LABELS && svg("text", label, shorten(member.name, 15)));
}
