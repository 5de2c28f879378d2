// A context graph: terms that occur together pull on each other, and no two labels overlap.

import { svg } from "./dom.js";
import { shorten } from "./format.js";

const STEPS = 260;

export function contextGraph(graph, narrow) {
  const [width, height, most] = narrow ? [340, 400, 18] : [640, 400, 32];
  const heaviest = Math.max(...graph.vertices.map((vertex) => vertex.weight), 1e-9);
  const nodes = graph.vertices.slice(0, most).map(({ term, weight }, index) => {
    const [text, share] = [shorten(term, 20), Math.sqrt(weight / heaviest)];
    const size = 10.5 + 4.5 * share;
    const [reach, turn] = [Math.sqrt(index + 1) * 24, index * 2.4];
    return { term, text, size, share, w: 0.31 * size * text.length + 11, h: size,
      x: reach * Math.cos(turn), y: reach * Math.sin(turn), links: 0 };
  });
  const named = new Map(nodes.map((node) => [node.term, node]));
  const edges = graph.edges
    .map(({ source, target, weight }) => ({ a: named.get(source), b: named.get(target), weight }))
    .filter(({ a, b }) => a && b && Math.min(a.links, b.links) < 3 && ++a.links && ++b.links);
  settle(nodes, edges, width, height);
  const strongest = Math.max(...edges.map((edge) => edge.weight), 1e-9);
  const label = `Context graph of ${nodes.map((node) => node.term).join(", ")}`;
  return svg("svg.graph", { viewBox: [-width / 2, -height / 2, width, height].join(" "), role: "img", "aria-label": label },
    edges.map(({ a, b, weight }) => svg("path", { d: `M${a.x},${a.y} L${b.x},${b.y}`, "stroke-width": 0.6 + 1.4 * weight / strongest })),
    nodes.map((node) => svg(node.share > 0.8 ? "g.heavy" : "g", { transform: `translate(${node.x},${node.y})` },
      svg("rect", { x: -node.w, y: -node.h, width: 2 * node.w, height: 2 * node.h, rx: node.h }),
      svg("text", { "font-size": node.size }, node.text))));
}

/** Fruchterman and Reingold's layout, stretched to the frame. */
function settle(nodes, edges, width, height) {
  const ideal = 0.6 * Math.sqrt((width * height) / nodes.length);
  for (let step = 0; step < STEPS; step++) {
    for (const node of nodes) [node.dx, node.dy] = [-0.8 * node.x, -0.8 * node.y];
    pairs(nodes, (a, b) => push(a, b, (gap) => (ideal * ideal) / gap));
    for (const { a, b } of edges) push(a, b, (gap) => (-0.12 * gap * gap) / ideal);
    for (const node of nodes) {
      const scale = Math.min(1, (20 * (1 - step / STEPS)) / Math.hypot(node.dx, node.dy));
      [node.x, node.y] = [node.x + scale * node.dx, node.y + scale * node.dy];
    }
  }
  for (const [axis, half, frame] of [["x", "w", width], ["y", "h", height]]) {
    const places = nodes.map((node) => node[axis]);
    const [low, high] = [Math.min(...places), Math.max(...places)];
    for (const node of nodes) {
      node[axis] = ((node[axis] - (low + high) / 2) / (high - low || 1)) * (frame - 2 * node[half] - 24);
    }
  }
  for (let step = 0; step < STEPS; step++) {
    pairs(nodes, part);
    for (const node of nodes) {
      node.x = clamp(node.x, width / 2 - node.w - 2);
      node.y = clamp(node.y, height / 2 - node.h - 2);
    }
  }
}

const clamp = (value, reach) => Math.min(Math.max(value, -reach), reach);
const pairs = (nodes, visit) => nodes.forEach((a, at) => nodes.slice(at + 1).forEach((b) => visit(a, b)));

function push(a, b, force) {
  const gap = Math.max(Math.hypot(a.x - b.x, a.y - b.y), 1);
  const [dx, dy] = [a.x - b.x, a.y - b.y].map((side) => (side / gap) * force(gap));
  [a.dx, a.dy, b.dx, b.dy] = [a.dx + dx, a.dy + dy, b.dx - dx, b.dy - dy];
}

function part(a, b) {
  const overlap = { x: a.w + b.w + 12 - Math.abs(a.x - b.x), y: a.h + b.h + 12 - Math.abs(a.y - b.y) };
  if (overlap.x <= 0 || overlap.y <= 0) return;
  const axis = overlap.x < overlap.y ? "x" : "y";
  const shift = (Math.sign(a[axis] - b[axis]) || 1) * overlap[axis] / 2;
  [a[axis], b[axis]] = [a[axis] + shift, b[axis] - shift];
}
